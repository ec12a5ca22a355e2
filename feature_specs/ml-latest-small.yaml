# MovieLens latest-small: will the user rate this film 4 or more?
# A user's last rating has one label and so no AUC; whole users are held out instead.
version: 1
events:
  path: ratings.csv
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-latest-small.zip
    member: ml-latest-small/ratings.csv
  user: userId
  item: movieId
  time: timestamp
items:
  path: movies.csv
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-latest-small.zip
    member: ml-latest-small/movies.csv
  key: movieId
  title: title
label: rating>=4
split: {by: user, validation: 0.15, test: 0.15}
width: 16

behaviour:
  history:
    maxlen: 50
    extra:
      rating: {kind: bucket, step: 1}
candidate:
  item: {column: movieId}
  genres: {kind: multi, max_values: 4}
