# The DIN paper's MovieLens protocol: the films a user rated and their genres, without the ratings.
# It tests on 38,493 of 138,493 users. Validation takes a tenth of the others.
extends: ml-latest-small
split: {by: user, validation: 0.072, test: 0.278}
ties: file_order
behaviour:
  history: {extra: null}
