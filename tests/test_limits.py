import pytest

import recspark as rs
from recspark.stages.limits import MAX_USER_ROWS


def rows(spark, giant):
    """User 0 has `giant` items, and 100 others have 10. Item 0 is best."""
    ids = f"if(id < {giant}, 0, (id - {giant}) div 10 + 1)", f"if(id < {giant}, id, id % 10)"
    return spark.range(giant + 1000).selectExpr(
        f"{ids[0]} AS user_id", f"{ids[1]} AS item_id", f"-double({ids[1]}) AS score"
    )


def test_one_user_with_a_million_rows_is_evaluated(spark):
    lists = rows(spark, 1_000_000)
    truth, train = lists.where("item_id % 2 = 1"), lists.where("item_id % 4 = 0")
    result = rs.evaluate(lists, truth, ["recall@3"], train=train)
    found = {row.user_id: row["recall@3"] for row in result.per_user.collect()}
    assert found == {0: 2 / 500_000, **dict.fromkeys(range(1, 101), 2 / 5)}


@pytest.mark.parametrize("role", ["models", "truth", "train"])
def test_a_user_past_the_limit_is_named_before_anything_is_packed(spark, role):
    size = MAX_USER_ROWS + 1 if role == "truth" else 20_000_000
    inputs = dict.fromkeys(("models", "truth", "train"), rows(spark, 10)) | {
        role: rows(spark, size)
    }
    with pytest.raises(rs.InputError, match=f"{role[:5]}.* has {size:,} rows for the user 0"):
        rs.evaluate(metrics=["mrr"], **inputs)


def test_a_k_past_the_limit_is_named():
    with pytest.raises(rs.ConfigError, match=r"'coverage@10001'.* from 1 to 10,000"):
        rs.evaluate({}, metrics=["coverage@10001"])
