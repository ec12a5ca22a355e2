# MovieTweetings: will the user rate this film 8 or more out of 10?
version: 1
events: {path: ratings.dat, separator: "::", columns: [user, movie, rating, time], user: user, item: movie, time: time}
items: {path: movies.dat, separator: "::", columns: [movie, title, genres], key: movie, title: title}
label: rating>=8
split: {by: user, validation: 0.15, test: 0.15}
width: 16

behaviour:
  history:
    maxlen: 50
    extra:
      rating: {kind: bucket, step: 1}
candidate:
  item: {column: movie}
  genres: {kind: multi, max_values: 3}
