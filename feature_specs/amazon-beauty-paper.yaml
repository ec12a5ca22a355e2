# The DIN paper's Amazon protocol: one fixed uniform negative for each event, the last event for
# test, and file order among equal times. The event before the last is validation.
extends: amazon-beauty
negatives: {train: 1, evaluation: 1, fresh: false}
ties: file_order
behaviour:
  history: {maxlen: 100}
