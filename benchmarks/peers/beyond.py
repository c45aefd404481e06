"""`python beyond.py FOLDER K ...`: the peers' metrics beyond accuracy, under recspark's names.

This runs in the peers' environment, which has neither recspark nor Spark.
"""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from recommenders.evaluation import python_evaluation  # type: ignore[import-not-found]
from rectools import metrics  # type: ignore[import-not-found]


def rectools(tables: dict[str, pd.DataFrame], k: int) -> dict[str, float]:
    lists, truth, train = (tables[name] for name in ("lists", "truth", "train"))
    catalogue = tables["items"].item_id
    return {
        "novelty": metrics.MeanInvUserFreq(k).calc(lists, train),
        "avg_popularity": metrics.AvgRecPopularity(k).calc(lists, train),
        "serendipity": metrics.Serendipity(k).calc(lists, truth, train, catalogue),
        "coverage": metrics.CatalogCoverage(k, normalize=True).calc(lists, catalogue),
    }


def recommenders(tables: dict[str, pd.DataFrame], k: int) -> dict[str, float]:
    pair, names = ["user_id", "item_id"], {"col_user": "user_id", "col_item": "item_id"}
    top, train = tables["lists"].query(f"rank <= {k}")[pair], tables["train"].drop_duplicates()
    found = {"entropy": python_evaluation.distributional_coverage(train, top, **names)}
    for name, prefix in (("diversity", "category"), ("vector_diversity", "vector")):
        features = pd.Series(list(tables["items"].filter(like=prefix).to_numpy(float)))
        items = tables["items"][["item_id"]].assign(features=features)
        found[name] = python_evaluation.diversity(train, top, items, "item_feature_vector", **names)
    return found


def main() -> None:
    warnings.filterwarnings("ignore", category=FutureWarning, module="recommenders")
    folder, ks = Path(sys.argv[1]), [int(k) for k in sys.argv[2:]]
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    found = {
        peer.__name__: {f"{n}@{k}": value for k in ks for n, value in peer(tables, k).items()}
        for peer in (rectools, recommenders)
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
