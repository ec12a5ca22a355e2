# The built-in simulated shop. Each user buys from four of 24 categories.
version: 1
simulated: shop
events: {path: events.csv, user: user, item: item, time: time}
items: {path: items.csv, key: item, title: title}
users: {path: users.csv, key: user}
negatives: {train: 1, evaluation: 10}
min_history: 1
width: 16

user:
  age: {kind: bucket, step: 10}
behaviour:
  history: {maxlen: 30}
candidate:
  item: {}
  category: {}
context:
  weekday: {kind: weekday}
