# KuaiRand impressions as ready-made samples. They have no history, so they suit WDL and DeepFM.
# The play and stay times are left out: they are known only after the click.
version: 1
samples: {path: kuairand-samples.csv, user: user_id, item: video_id}
label: is_click
split: {by: user, validation: 0.15, test: 0.15}

user:
  activity: {column: user_active_degree}
  author: {column: is_video_author}
  follows: {column: follow_user_num, kind: number, log: true}
  fans: {column: fans_user_num, kind: number, log: true}
  tenure: {column: register_days, kind: bucket}
candidate:
  video: {column: video_id}
  video_type: {}
  duration: {column: duration_ms, kind: number, log: true}
context:
  tab: {}
