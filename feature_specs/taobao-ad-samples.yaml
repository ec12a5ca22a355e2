# Taobao display ads as ready-made samples, with a ^-separated history of clicked ads.
version: 1
samples: {path: taobao-ad-samples.csv, user: userid, item: adgroup_id}
label: clk
split: {by: user, validation: 0.15, test: 0.15}

user:
  segment: {column: cms_segid}
  gender: {column: final_gender_code}
  age: {column: age_level}
  spending: {column: pvalue_level}
behaviour:
  clicks: {column: click_sequence, separator: "^", maxlen: 50}
candidate:
  ad: {column: adgroup_id}
  category: {column: cate_id}
  brand: {}
  price: {kind: number, log: true}
context:
  placement: {column: pid}
