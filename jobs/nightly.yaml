# The config that databricks.yml runs. Put your own tables and models here.
name: homepage
interactions: {table: main.shop.events}
users: {table: main.shop.users}
split: {kind: temporal, cutoff: "${date}", horizon: 7d, timezone: UTC}
models:
  live: {table: main.recs.nightly, partition: {dt: "${date}", model: live}}
  candidate: {table: main.recs.nightly, partition: {dt: "${date}", model: candidate}}
metrics: [ndcg@10, recall@10, recall@100, coverage@10]
segments: [activity, country]
gates:
  # This learns how much healthy nights vary, and so fits any number of users. It also tests each
  # country, since a model that breaks in one hardly moves the overall value.
  - {kind: usual_range, model: live, metric: ndcg@10, min_drop: 0.1, relative: true,
     segments: [country], skip_below: 100}
  # This warns if the users are too few to rule out a fall of 20%.
  - {kind: no_drop, model: live, metric: ndcg@10, margin: 0.2, relative: true,
     if_inconclusive: warn}
  - {kind: nothing_lost, model: live}
  - {kind: check, model: live, check: users_without_list, max_share: 0.05}
output: {schema: main.evaluation}
report: /Volumes/main/evaluation/reports/homepage-${date}.html
