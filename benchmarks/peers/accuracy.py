"""`python accuracy.py FOLDER K ...`: the peers' metrics on the tables in FOLDER, as JSON.

This runs in the peers' environment, which has neither recspark nor Spark.
"""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from recommenders.evaluation import python_evaluation  # type: ignore[import-not-found]
from replay import metrics  # type: ignore[import-not-found]


def replay(tables: dict[str, pd.DataFrame], ks: list[int]) -> dict[str, float]:
    names = ["Precision", "Recall", "NDCG", "MAP", "HitRate", "MRR"]
    offline = metrics.OfflineMetrics(
        [getattr(metrics, name)(ks) for name in names],
        query_column="user_id",
        item_column="item_id",
        rating_column="score",
    )
    with warnings.catch_warnings():
        # The tables' users differ on purpose.
        warnings.filterwarnings("ignore", ".* contains queries that are not presented")
        return dict(offline(tables["lists"], tables["truth"], tables["train"]))


def recommenders(tables: dict[str, pd.DataFrame], ks: list[int]) -> dict[str, float]:
    lists, truth = tables["lists"], tables["truth"]
    served = truth[truth.user_id.isin(lists.user_id)]
    columns = {
        "col_user": "user_id",
        "col_item": "item_id",
        "col_rating": "relevance",
        "col_prediction": "score",
    }
    found = {}
    for k in ks:
        for name in ("precision_at_k", "recall_at_k", "ndcg_at_k", "map_at_k", "map"):
            found[f"{name}@{k}"] = getattr(python_evaluation, name)(truth, lists, k=k, **columns)
        ndcg = python_evaluation.ndcg_at_k
        for gain in ("raw", "exp"):
            found[f"ndcg_at_k, {gain}@{k}"] = ndcg(truth, lists, k=k, score_type=gain, **columns)
        found[f"ndcg_at_k, served users' truth@{k}"] = ndcg(served, lists, k=k, **columns)
    return found


def main() -> None:
    folder, ks = Path(sys.argv[1]), [int(k) for k in sys.argv[2:]]
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    print(json.dumps({peer.__name__: peer(tables, ks) for peer in (replay, recommenders)}))


if __name__ == "__main__":
    main()
