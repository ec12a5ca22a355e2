# Amazon Grocery and Gourmet Food (2014, 5-core). Times are whole days, so many events tie.
version: 1
events: {path: events.csv, user: user_id, item: item_id, time: time}
items: {path: items.csv, key: item_id}
negatives: {train: 1, evaluation: 10}
min_history: 1
width: 32

behaviour:
  history: {maxlen: 50}
candidate:
  item: {column: item_id}
  category: {column: i_category}
