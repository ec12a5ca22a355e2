# MovieLens-1M: will the user rate this film 4 or more?
version: 1
events:
  path: ratings.dat
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-1m.zip", member: ml-1m/ratings.dat}
  separator: "::"
  columns: [user, movie, rating, time]
  user: user
  item: movie
  time: time
items:
  path: movies.dat
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-1m.zip", member: ml-1m/movies.dat}
  separator: "::"
  encoding: latin-1
  columns: [movie, title, genres]
  key: movie
  title: title
users:
  path: users.dat
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-1m.zip", member: ml-1m/users.dat}
  separator: "::"
  columns: [user, gender, age, occupation, zip]
  key: user
label: rating>=4
split: {by: user, validation: 0.15, test: 0.15}

user:
  gender: {}
  age: {}  # already in seven groups
  occupation: {}
behaviour:
  history:
    maxlen: 50
    extra:
      rating: {kind: bucket, step: 1}
candidate:
  item: {column: movie}
  genres: {kind: multi, max_values: 4}
