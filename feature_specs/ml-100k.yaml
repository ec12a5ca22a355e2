# MovieLens-100K: will the user rate this film 4 or more?
version: 1
events:
  path: u.data
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-100k.zip", member: ml-100k/u.data}
  separator: "\t"
  columns: [user, movie, rating, time]
  user: user
  item: movie
  time: time
items:
  path: u.item
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-100k.zip", member: ml-100k/u.item}
  separator: "|"
  quote: ""
  encoding: latin-1
  columns: [movie, title, released, video_released, url, unknown, Action, Adventure, Animation,
    Children, Comedy, Crime, Documentary, Drama, Fantasy, Film-Noir, Horror, Musical, Mystery,
    Romance, Sci-Fi, Thriller, War, Western]
  key: movie
  title: title
users:
  path: u.user
  download: {url: "https://files.grouplens.org/datasets/movielens/ml-100k.zip", member: ml-100k/u.user}
  separator: "|"
  columns: [user, age, gender, occupation, zip]
  key: user
label: rating>=4
split: {by: user, validation: 0.15, test: 0.15}

user:
  gender: {}
  age: {kind: bucket, step: 10}
  occupation: {}
behaviour:
  history:
    maxlen: 50
    extra:
      rating: {kind: bucket, step: 1}
candidate:
  item: {column: movie}
  genres:
    kind: multi
    max_values: 4
    flags: [Action, Adventure, Animation, Children, Comedy, Crime, Documentary, Drama, Fantasy,
      Film-Noir, Horror, Musical, Mystery, Romance, Sci-Fi, Thriller, War, Western]
