# ALS beside every baseline on MovieLens (ml-latest-small, by GroupLens).
# `make baselines` stores the split, trains ALS on it, and then runs this.
#
# Nobody rates a film twice, so seen films are excluded and Repeat has nothing to offer. To see it:
#   --set conventions.seen=keep 'models.repeat={baseline: repeat}'
name: movielens_baselines
columns: {user: userId, item: movieId, relevance: rating, category: genres}

interactions:
  path: ${oc.env:RECSPARK_MOVIELENS,data/ml-latest-small}/ratings.csv
  format: csv
items:
  path: ${oc.env:RECSPARK_MOVIELENS,data/ml-latest-small}/movies.csv
  format: csv
  lists: {genres: "|"}
split:
  kind: leave_out
  n: 5
  by: latest
  store: {path: out/movielens_baselines/split}

models:
  als:
    user_factors: {path: out/movielens_baselines/als/users, format: parquet}
    item_factors: {path: out/movielens_baselines/als/items, format: parquet}
  item_knn: {baseline: item_knn}
  adjusted_knn: {baseline: item_knn, similarity: adjusted, centre: 3}
  user_knn: {baseline: user_knn}
  popular: {baseline: popular}
  trending: {baseline: popular, half_life: 365d}
  best_rated: {baseline: popular, by: rating}
  genre_mean: {baseline: category_mean}
  random: {baseline: random, seed: 1}
  chance: {baseline: chance}
  ceiling: {baseline: ceiling}

metrics: [ndcg@10, hit_rate@10, novelty@10, diversity@10, gini@10]
conventions: {min_relevance: 4}
output: {path: out/movielens_baselines}
