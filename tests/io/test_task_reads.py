"""Inputs that the tasks read with pyarrow give the same tables as through Spark's scan."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import ndcg_score

import recspark as rs
from recspark.io.opening import arrow_tables
from tests.helpers import REPAIRING, REPAIRS, overall

pytestmark = pytest.mark.everywhere

USERS, ITEMS = 60, 30
METRICS = ["ndcg@5", "recall@3", "mrr"]
ID_TYPES = {
    "long": lambda ids: pa.array(ids, pa.int64()),
    "short": lambda ids: pa.array(ids, pa.int16()),
    "unsigned": lambda ids: pa.array(ids, pa.uint32()),
    "text": lambda ids: ID_TYPES["long"](ids).cast(pa.string()),
    "large text": lambda ids: ID_TYPES["long"](ids).cast(pa.large_string()),
    "categorical": lambda ids: ID_TYPES["text"](ids).dictionary_encode(),
}


def messy_rows(rng, each):
    """With ties, repeats, missing scores and missing ids."""
    size = USERS * each

    def with_gaps(values):
        return [None if rng.random() < 0.03 else value for value in values.tolist()]

    return {
        "user_id": with_gaps(np.arange(size) // each),
        "item_id": with_gaps(rng.integers(0, ITEMS, size)),
        "score": with_gaps(rng.integers(0, 6, size) / 10),
    }


def shaped(rng, shape, as_ids):
    """A model's table in one shape."""
    rows = messy_rows(rng, 8)
    items, scores = as_ids(rows["item_id"]), pa.array(rows["score"], pa.float32())
    if shape in ("scores", "ranks"):
        order = {"score": scores} if shape == "scores" else {"rank": rng.integers(0, 9, len(items))}
        return pa.table({"user_id": as_ids(rows["user_id"]), "item_id": items, **order})
    if pa.types.is_dictionary(items.type):
        items = items.dictionary_decode()
    offsets = pa.array(np.arange(USERS + 1, dtype=np.int32) * 8)
    no_list = pa.array(np.arange(USERS) == 5)

    def lists(values):
        return pc.if_else(no_list, None, pa.ListArray.from_arrays(offsets, values))

    if shape == "arrays":
        columns = {"item_id": lists(items)}
    elif shape == "parallel arrays":
        columns = {"item_id": lists(items), "score": lists(scores)}
    elif shape == "structs":
        entries = pa.StructArray.from_arrays([scores, items], ["rating", "item_id"])
        columns = {"recommendations": pa.ListArray.from_arrays(offsets, entries)}
    else:
        keys = np.concatenate([rng.permutation(ITEMS)[:8] for _ in range(USERS)]).tolist()
        columns = {"recs": pa.MapArray.from_arrays(offsets, as_ids(keys).cast(items.type), scores)}
    return pa.table({"user_id": as_ids(list(range(USERS))), **columns})


def saved(table, folder):
    """In two files with several row groups."""
    folder.mkdir(parents=True)
    for number, half in enumerate((table[: len(table) // 2], table[len(table) // 2 :])):
        pq.write_table(half, folder / f"{number}.parquet", row_group_size=len(table) // 5)
    return rs.Input(path=folder, format="parquet")


def read_by(result):
    return {key: each["read_by"] for key, each in result._run.inputs.items()}


def tables_of(result):
    def rounded(row):
        return str([round(cell, 9) + 0 if isinstance(cell, float) else cell for cell in row])

    tables = result._tables
    every = tables.metrics, tables.comparisons, result.per_user.collect()
    return [sorted(map(rounded, rows)) for rows in every], [row[:5] for row in tables.checks]


def assert_same_both_ways(spark, models, tables, **arguments):
    def scanned(given):
        return spark.read.parquet(given.path)

    in_tasks = rs.evaluate(models, **tables, **arguments)
    by_spark = rs.evaluate(
        {name: scanned(each) for name, each in models.items()},
        **{name: scanned(each) for name, each in tables.items()},
        **arguments,
    )
    assert set(read_by(in_tasks).values()) == {"pyarrow"}, read_by(in_tasks)
    assert tables_of(in_tasks) == tables_of(by_spark)


SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 2, 3, 4, 5))]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_shape_and_type_of_id(spark, tmp_path, seed):
    rng = np.random.default_rng(seed)
    kinds = list(ID_TYPES.values())[: 6 if seed % 2 else 3]
    shapes = ["scores", "ranks", "arrays", "parallel arrays", "structs", "map"]
    models = {
        shape: saved(shaped(rng, shape, kinds[(number - seed) % len(kinds)]), tmp_path / shape)
        for number, shape in enumerate(shapes)
    }

    def events(name, **more):
        rows, as_ids = messy_rows(rng, 4), kinds[rng.integers(len(kinds))]
        ids = {role: as_ids(rows[role]) for role in ("user_id", "item_id")}
        return saved(pa.table(ids | more), tmp_path / name)

    grades = rng.choice([0, 0.7, 2, np.inf, np.nan], USERS * 4).astype(np.float32)
    teams = pa.array(rng.choice(["a", "é", None], USERS)).dictionary_encode()
    users = pa.table({"user_id": range(USERS), "team": teams, "new": rng.random(USERS) < 0.5})
    tables = {
        "truth": events("truth", relevance=grades),
        "train": events("train"),
        "users": saved(users, tmp_path / "users"),
    }
    rules = rs.Conventions(**REPAIRS, min_relevance=0.7, ties=("average", "item_id")[seed % 2])
    assert_same_both_ways(
        spark, models, tables, metrics=METRICS, segments=["team", "new"], conventions=rules
    )


def test_a_log_with_requests(spark, tmp_path):
    rng = np.random.default_rng(7)
    rows = messy_rows(rng, 12)
    requests = [None if rng.random() < 0.03 else f"r{i // 4}" for i in range(USERS * 12)]
    labels = {"click": rng.random(len(requests)) < 0.3, "cart": rng.integers(0, 2, len(requests))}
    rows["user_id"] = ID_TYPES["text"](rows["user_id"])
    log = saved(pa.table(rows | labels | {"request_id": requests}), tmp_path / "log")
    assert_same_both_ways(
        spark,
        {"model": log},
        {},
        metrics=["ndcg@3", "brier"],
        objectives={name: name for name in labels},
        columns=rs.Columns(request="request_id"),
        conventions=REPAIRING,
    )


def test_only_the_rows_of_the_table_count_whichever_way_it_is_read(spark, tmp_path):
    """Each model is the same lists, among rows that would change its NDCG."""
    rng = np.random.default_rng(0)
    scores, relevant = rng.random((USERS, ITEMS)), rng.random((USERS, ITEMS)) < 0.3
    pairs = pd.DataFrame(np.ndindex(USERS, ITEMS), columns=["user_id", "item_id"])
    wanted = pairs.assign(score=scores.ravel(), dt="a/b 1%", other=rng.random(len(pairs)))
    decoys = wanted.assign(item_id=wanted.item_id + ITEMS, score=2.0, dt="old")
    pd.concat([wanted, decoys]).to_parquet(tmp_path / "both.parquet", index=False)
    both = spark.read.parquet(str(tmp_path / "both.parquet"))
    lists = both.where("dt != 'old'")

    def delta(name, rows, *statements, by=(), **properties):
        path = str(tmp_path / name)
        options = {f"delta.{key.replace('_', '.')}": value for key, value in properties.items()}
        rows.write.format("delta").options(**options).partitionBy(*by).save(path)
        for statement in statements:
            spark.sql(statement.format(f"delta.`{path}`")).collect()
        return {"path": path, "format": "delta"}

    both.write.partitionBy("dt").parquet(str(tmp_path / "folders"))
    days = delta("days", both.withColumn("dt", F.expr("if(dt = 'old', 1, 2)")), by=["dt"])
    deleted = delta("deleted", lists.coalesce(1), enableDeletionVectors="true")
    both.coalesce(1).write.format("delta").mode("overwrite").save(deleted["path"])
    spark.sql(f"DELETE FROM delta.`{deleted['path']}` WHERE dt = 'old'").collect()
    # The files keep the first names, so theirs is the wrong column `score`.
    renamed = delta(
        "renamed",
        lists.selectExpr("user_id", "item_id", "other AS score", "score AS better"),
        "ALTER TABLE {} SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        "ALTER TABLE {} RENAME COLUMN score TO worse",
        "ALTER TABLE {} RENAME COLUMN better TO score",
    )
    lists.createOrReplaceTempView("lists_in_a_view")
    day = {"partition": {"dt": "a/b 1%"}}
    expected = {
        "folder": ("pyarrow", {"path": tmp_path / "folders", "format": "parquet", **day}),
        "column": ("spark", {"path": tmp_path / "both.parquet", "format": "parquet", **day}),
        "partition": ("pyarrow", {**days, "partition": {"dt": 2}}),
        "version": ("pyarrow", {**deleted, "version": 0}),
        "deleted": ("spark", deleted),
        "renamed": ("spark", renamed),
        "view": ("spark", {"table": "lists_in_a_view"}),
    }
    truth = pairs[relevant.ravel()]
    truth.assign(half=truth.user_id % 2).to_parquet(tmp_path / "truth", partition_cols=["half"])
    result = rs.evaluate(
        {name: rs.Input(**keys) for name, (_, keys) in expected.items()},
        rs.Input(path=tmp_path / "truth", format="parquet"),
        "ndcg@5",
        segments="half",
    )
    ways = {f"models.{name}": way for name, (way, _) in expected.items()}
    assert read_by(result) == ways | {"truth": "pyarrow"}
    assert list(result.table()["ndcg@5"]) == pytest.approx([ndcg_score(relevant, scores, k=5)] * 7)
    odd = [r.value for r in result._tables.metrics if (r.segment_value, r.view) == ("1", "macro")]
    assert odd == pytest.approx([ndcg_score(relevant[1::2], scores[1::2], k=5)] * 7)


def test_a_large_pandas_frame_travels_in_pieces(spark, monkeypatch):
    monkeypatch.setattr(arrow_tables, "FEW_BYTES", 0)
    monkeypatch.setattr(arrow_tables, "CHUNK_BYTES", 40_000)
    rng = np.random.default_rng(1)
    scores, relevant = rng.random((USERS, ITEMS)), rng.random((USERS, ITEMS)) < 0.3
    pairs = pd.DataFrame(np.ndindex(USERS, ITEMS), columns=["user_id", "item_id"]).astype(str)
    lists = pairs.assign(score=scores.ravel(), at=pd.Timestamp("2024-01-01 12:00"))
    result = rs.evaluate(lists, pairs[relevant.ravel()], "ndcg@5")
    assert len(result._plan.passes.read_in_tasks) == 2
    assert overall(result)["ndcg@5"] == pytest.approx(ndcg_score(relevant, scores, k=5))
    in_spark = result._plan.passes.data.inputs.models["model"].lists.frame
    assert in_spark.selectExpr("count(*)", "string(max(at))").first()[:] == (
        USERS * ITEMS,
        "2024-01-01 12:00:00",
    )


def test_a_sample_has_the_same_users_for_every_model(spark, tmp_path):
    users, rng = 2000, np.random.default_rng(2)
    scores, relevant = rng.random((users, 8)), rng.random((users, 8)) < 0.3
    relevant[:, 0] = True
    pairs = pd.DataFrame(np.ndindex(users, 8), columns=["user_id", "item_id"])
    lists = pairs.assign(score=scores.ravel())
    models = {
        "numbers": saved(pa.Table.from_pandas(lists), tmp_path / "numbers"),
        "text": lists.astype({"user_id": str}),
        "popular": rs.baselines.Popular(),
    }
    # Item 9 is the most popular only if the users outside the sample count too.
    hashed = spark.range(users).selectExpr(
        "id", f"shiftrightunsigned(xxhash64({0x53414D504C45}L, string(id)), 11) / pow(2, 53) AS u"
    )
    chosen = sorted(row.id for row in hashed.where("u < 0.25").collect())
    train = pd.DataFrame({"user_id": range(users)})
    train["item_id"] = np.where(train.user_id.isin(chosen), 8, 9)
    result = rs.evaluate(
        models, pairs[relevant.ravel()], ["ndcg@3", "novelty@1"], train=train, sample=0.25
    )

    assert 430 < len(chosen) < 570
    rows = result.per_user.toPandas()
    for _, own in rows.groupby("model"):
        assert sorted(own.user_id.astype(int)) == chosen
    each = [ndcg_score(relevant[[user]], scores[[user]], k=3) for user in chosen]
    for model in ("numbers", "text"):
        assert overall(result, model=model)["ndcg@3"] == pytest.approx(np.mean(each))
    low, high = (
        overall(result, model="text", field=end)["ndcg@3"] for end in ("ci_low", "ci_high")
    )
    assert high - low == pytest.approx(2 * 1.96 * np.std(each) / np.sqrt(len(chosen)), rel=0.05)
    novelty = overall(result, model="popular")["novelty@1"]
    assert novelty == pytest.approx(-np.log2(1 - len(chosen) / users), abs=0.01)

    assert "a sample of 25% of all users" in repr(result)
    result.report(tmp_path / "report.md")
    assert "a sample of 25% of all users" in (tmp_path / "report.md").read_text()
    assert result._run.config["sample"] == 0.25
