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
  - {kind: no_drop, model: live, metric: ndcg@10, margin: 0.1, relative: true}
  # A model that breaks in one country hardly moves the overall value. Countries need a wider margin.
  - {kind: no_drop, model: live, metric: ndcg@10, margin: 0.3, relative: true,
     segments: [country], skip_below: 100, if_inconclusive: warn}
  - {kind: check, model: live, check: users_without_list, max_share: 0.05}
output: {schema: main.evaluation}
report: /Volumes/main/evaluation/reports/homepage-${date}.html
