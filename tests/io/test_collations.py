import pytest

import recspark as rs
from tests.helpers import PAIRS, SCORED, counts, overall, pairs, ranked


@pytest.mark.everywhere
def test_ids_and_segments_are_compared_as_they_are_spelled(spark, table):
    if spark.version < "4":
        pytest.skip("Spark 3 has no collations")

    def collated(frame, name="UTF8_LCASE"):
        texts = [column for column, kind in frame.dtypes if kind == "string"]
        others = [column for column in frame.columns if column not in texts]
        return frame.selectExpr(*(f"collate({c}, '{name}') AS {c}" for c in texts), *others)

    arrays = table("user_id string, item_id array<string>", [("u", [*"aAb"]), ("U", [*"ab"])])
    models = {
        "model": collated(table(SCORED, ranked(u="aAb", U="ab"))),
        "arrays": arrays.selectExpr(
            "user_id", "CAST(item_id AS array<string COLLATE UTF8_LCASE>) AS recommendations"
        ),
        "popular": rs.baselines.Popular(),
    }
    result = rs.evaluate(
        models,
        collated(table(PAIRS, pairs(u="A", U="a")), "UNICODE_CI"),
        ["mrr"],
        train=collated(table(PAIRS, pairs(v="aA", V="A"))),
        users=collated(table("user_id string, land string", [("u", "de"), ("U", "DE")])),
        segments=["land"],
    )
    assert overall(result) == overall(result, model="arrays") == {"mrr": (1 / 2 + 1) / 2}
    assert overall(result, model="popular") == {"mrr": (1 + 1 / 2) / 2}
    assert counts(result)["duplicates"] == 0
    assert {row.land for row in result.per_user.collect()} == {"de", "DE"}
