# Taobao UserBehavior, from Alibaba Tianchi: which item will the user buy?
version: 1
events:
  path: "*UserBehavior.csv*"
  columns: [user, item, category, type, time]
  user: user
  item: item
  time: time
  time_format: seconds
  type: type
label: type=buy
negatives: {train: 1, evaluation: 10, by: popularity}
split: {by: time, validation: 0.1, test: 0.1}

behaviour:
  views: {types: [pv], maxlen: 100}
  wishes: {types: [cart, fav], maxlen: 20}
  purchases: {types: [buy], maxlen: 20}
candidate:
  item: {min_count: 5}
  category: {known_before: true}
context:
  hour: {kind: hour, utc_offset: 8}
