# Amazon Beauty (2014, 5-core) as sequences of positives, with a position in place of a time.
# Each user's last event is the test, and the one before it is validation.
version: 1
events: {path: events.csv.gz, user: user_id, item: item_id, time: position, time_format: order}
items: {path: items.csv, key: item_id}
negatives: {train: 1, evaluation: 10, by: uniform, fresh: true}
split: {by: last_event}
min_history: 1
width: 32

behaviour:
  history: {maxlen: 50}
candidate:
  item: {column: item_id}
  category: {}
  # tags: {kind: multi, max_values: 6}
