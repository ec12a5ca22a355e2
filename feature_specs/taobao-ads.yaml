# Taobao display ads, in Alimama's three files: will the user click this ad? The last day is the test.
version: 1
events: {path: raw_sample.csv*, user: user, item: adgroup_id, time: time_stamp}
items: {path: ad_feature.csv*, key: adgroup_id}
users: {path: user_profile.csv*, key: userid}
label: clk
split: {by: time, validation: "2017-05-12T00:00:00+08:00", test: "2017-05-13T00:00:00+08:00"}

user:
  segment: {column: cms_segid}
  gender: {column: final_gender_code}
  age: {column: age_level}
  spending: {column: pvalue_level}
  shopping: {column: shopping_level}
  student: {column: occupation}
  city: {column: new_user_class_level}
behaviour:
  clicks: {keep: positive, maxlen: 50, features: [ad, category, brand]}
candidate:
  ad: {column: adgroup_id, min_count: 5}
  category: {column: cate_id}
  brand: {min_count: 5}
  campaign: {column: campaign_id, min_count: 5}
  advertiser: {column: customer, min_count: 5}
  price: {kind: number, log: true}
context:
  placement: {column: pid, known_before: true}
  hour: {kind: hour, utc_offset: 8}
