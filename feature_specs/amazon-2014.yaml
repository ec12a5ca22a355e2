# Amazon reviews 2014, 5-core, in the makers' layout. The download is Electronics; for another
# category, put its two files in a folder of their own and name it with --data.
version: 1
events:
  path: reviews_*.json*
  download: {url: "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Electronics_5.json.gz"}
  user: reviewerID
  item: asin
  time: unixReviewTime
items:
  path: meta_*.json*
  download: {url: "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/meta_Electronics.json.gz"}
  format: python
  key: asin
  title: title
negatives: {train: 1, evaluation: 10}
min_history: 1
width: 32

behaviour:
  history: {maxlen: 50}
candidate:
  item: {column: asin}
  category: {column: categories, pick: last}
