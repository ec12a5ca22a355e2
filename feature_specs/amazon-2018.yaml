# Amazon reviews 2018, 5-core, in the makers' layout. The download is Electronics; for another
# category, put its two files in a folder of their own and name it with --data.
extends: amazon-2014
events:
  path: "*_5.json*"
  download: {url: "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2/categoryFilesSmall/Electronics_5.json.gz"}
items:
  download: {url: "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2/metaFiles2/meta_Electronics.json.gz"}
  format: jsonl
  duplicates: keep_one  # the metadata repeats some products
candidate:
  category: {column: category}
