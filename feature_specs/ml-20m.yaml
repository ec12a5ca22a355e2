# MovieLens-20M, which has the layout of latest-small.
extends: ml-latest-small
events:
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-20m.zip
    member: ml-20m/ratings.csv
items:
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-20m.zip
    member: ml-20m/movies.csv
