import gzip
from pathlib import Path

import pandas as pd
import pytest

import recspark as rs
from recspark.io.input import Input
from recspark.io.reader import open_input

MODEL = "o'brien/v1 [new]"
ROWS = [
    (day, model, "u", f"{day} {model}", 1.0)
    for day in ("2024-01-01", "2024-01-02")
    for model in (MODEL, "other")
]


def read(spark, **spec):
    return open_input(spark, Input(**spec), "models.m", rs.Columns())


@pytest.fixture(scope="module")
def lists(table):
    return table("dt date, model string, user_id string, item_id string, score double", ROWS)


@pytest.mark.parametrize("kind", ["delta", "parquet", "csv", "json", "table"])
def test_only_the_named_partition_is_read(spark, table, lists, tmp_path, kind):
    """The files of all other partitions are ruined, so that reading any of them would fail."""
    writer = lists.write.partitionBy("dt", "model").option("header", kind == "csv")
    if kind == "table":
        writer.format("delta").option("path", str(tmp_path)).saveAsTable("default.pruned")
        spec = {"table": "default.pruned"}
    else:
        writer.format(kind).mode("overwrite").save(str(tmp_path))
        spec = {"path": str(tmp_path), "format": kind}
    files = list(tmp_path.glob("dt=*/model=*/part-*"))
    others = [file for file in files if "01-02" not in str(file) or "=other" in str(file)]
    assert (len(files), len(others)) == (4, 3)
    for file in others:
        file.write_bytes(b'ruined,"\n{')

    source = read(spark, **spec, partition={"dt": "2024-01-02", "model": MODEL}).source
    truth = table("user_id string, item_id string", [("u", f"2024-01-02 {MODEL}")])
    result = rs.evaluate({"m": source.frame}, truth, ["precision@1"])
    assert {row.value for row in result.metrics.collect()} == {1}

    with pytest.raises(rs.InputError, match="no rows in the partition dt=2024-01-03, model=other"):
        read(spark, **spec, partition={"dt": "2024-01-03", "model": "other"})


def test_each_of_several_partition_values_must_have_rows(spark, lists):
    lists.createOrReplaceTempView("several")
    both = read(spark, table="several", partition={"dt": ["2024-01-01", "2024-01-02"]})
    assert (both.source.frame.count(), both.version) == (4, None)
    with pytest.raises(rs.InputError, match="partition dt=2024-01-09"):
        read(spark, table="several", partition={"dt": ["2024-01-01", "2024-01-09"]})
    with pytest.raises(rs.InputError, match="no column 'day'"):
        read(spark, table="several", partition={"day": "2024-01-01"})


@pytest.mark.parametrize(("value", "item"), [("1.10", "b"), ("007", "c")])
@pytest.mark.everywhere
def test_partition_folders_that_look_like_numbers_stay_apart(spark, table, tmp_path, value, item):
    rows = [("1.1", "a"), ("1.10", "b"), ("007", "c"), ("7", "d")]
    table("v string, item_id string", rows).write.partitionBy("v").parquet(str(tmp_path / "t"))
    found = read(spark, path=str(tmp_path / "t"), format="parquet", partition={"v": value})
    assert [row.item_id for row in found.source.frame.collect()] == [item]


@pytest.mark.everywhere
def test_a_delta_input_is_pinned_to_a_version(spark, lists, tmp_path):
    spec = {"path": str(tmp_path / "t"), "format": "delta"}
    lists.write.format("delta").save(spec["path"])
    opened = read(spark, **spec)
    lists.write.format("delta").mode("append").save(spec["path"])
    assert (opened.version, opened.source.frame.count()) == (0, 4)
    assert read(spark, **spec, version=0).source.frame.count() == 4
    assert read(spark, **spec).version == 1


@pytest.mark.parametrize(
    "spec",
    [{"table": "no.such"}, *({"path": "/no/such", "format": f} for f in ("delta", "csv", "json"))],
)
@pytest.mark.everywhere
def test_a_missing_input_is_named(spark, spec):
    with pytest.raises(rs.InputError, match=r"models.m \(.*such\) does not exist"):
        read(spark, **spec)


CLEAN = 'user_id,item_id,score\n007,"a, ""b""",1.5\n東京,c,2\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": 'user_id;item_id;score\n007;"a, ""b""";1.5\n東京;c;2\n'.encode(),
    "tabs, reordered": 'score\titem_id\tuser_id\n1.5\t"a, ""b"""\t007\n2\tc\t東京'.encode(),
    "spaces and case": ' User_ID , ITEM_ID,score\n007 ,"a, ""b""", 1.5\n東京,c,2\n'.encode(),
    "empty rows": f"\n{CLEAN},,\n\n".encode(),
    "title": f"Export of May\n,,\n\nBy: Ann, Bo\n{CLEAN}".encode(),
    "separator line": f"sep=,\n{CLEAN}".encode("utf-8-sig"),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "pandas index": ',user_id,item_id,score\n0,007,"a, ""b""",1.5\n1,東京,c,2\n'.encode(),
    "gz": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.everywhere
def test_csv_as_people_save_it(spark, tmp_path, form):
    file = tmp_path / ("t.csv.gz" if form == "gz" else "t.csv")
    file.write_bytes(SAVED[form])
    source = read(spark, path=str(file), format="csv").source
    names = [source.required(role).name for role in ("user", "item", "score")]
    rows = [tuple(row) for row in source.frame.select(*names).collect()]
    assert rows == [("007", 'a, "b"', "1.5"), ("東京", "c", "2")]


def test_another_encoding_is_an_option(spark, tmp_path):
    (tmp_path / "t.csv").write_text("user_id;item_id\nJosé;a\n", encoding="latin-1")
    spec = {"path": str(tmp_path / "t.csv"), "format": "csv"}
    with pytest.raises(rs.InputError, match=r"options\.encoding"):
        read(spark, **spec)
    assert read(spark, **spec, options={"encoding": "iso-8859-1"}).source.frame.first()[0] == "José"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "user_id,item_id,score\nu,a,0,5\n", "'u,a,0,5' does not have one field"),
        ("t.csv", "user_id,item_id,score\nu,a\n", "'u,a' does not have one field"),
        ("t.csv", "v,b\nuser_id,item_id\nu,a\n", "above its header"),
        ("t.csv", "user_id,item_id\n", "has no rows"),
        ("t.csv", "", "has no rows"),
        ("t.json", '{"user_id": 1}\n{"user_id": \n', "not JSON objects such as"),
        ("t.parquet", "not parquet at all", "cannot be read"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(spark, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(rs.InputError, match=message) as raised:
        read(spark, path=str(tmp_path / name), format=Path(name).suffix[1:])
    assert "\tat " not in str(raised.value)


def test_a_column_of_lists_is_split_at_its_separator(spark, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,Genres\n1,a.b | c\n2,\n")
    spec = Input(path=str(tmp_path / "items.csv"), format="csv", lists={"genres": "|"})
    rows = open_input(spark, spec, "items", rs.Columns()).source.frame.collect()
    assert rows == [("1", ["a.b", "c"]), ("2", None)]


def scores(spark, tmp_path, texts, **spec):
    (tmp_path / "t.csv").write_text("user_id;score\n" + "".join(f"u;{t}\n" for t in texts), "utf-8")
    source = read(spark, path=str(tmp_path / "t.csv"), format="csv", **spec).source
    return [
        row[0] for row in source.frame.select(source.number(source.required("score"))).collect()
    ]


@pytest.mark.parametrize(
    ("texts", "spec"),
    [
        (["-0,5", "1234,25", ""], {}),
        (["-,5", "1.234,25", ""], {}),
        (["-5E-1", "1,234.25", ""], {}),
        (["-0,500", "1\u00a0234,250", ""], {"decimal": ","}),
    ],
)
@pytest.mark.everywhere
def test_numbers_as_spreadsheets_write_them(spark, tmp_path, texts, spec):
    assert scores(spark, tmp_path, texts, **spec) == [-0.5, 1234.25, None]


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["1,234", "7"], "decimals or thousands"), (["1,5", "2.5"], "mixes"), (["1,5", "x"], "'x'")],
)
def test_an_ambiguous_number_is_never_guessed(spark, tmp_path, texts, message):
    with pytest.raises(rs.InputError, match=message):
        scores(spark, tmp_path, texts)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.everywhere
def test_parquet_from_pandas_with_nanoseconds(spark, tmp_path, zone):
    times = pd.to_datetime(["2024-02-29 23:59:59.999999999", "2024-03-01 00:00:00.000000001"])
    events = pd.DataFrame({"user_id": [1, 2], "timestamp": times.tz_localize(zone)})
    events.to_parquet(tmp_path / "a [1].parquet", version="2.6")
    frame = read(spark, path=str(tmp_path), format="parquet").source.frame
    split = rs.temporal_split(frame, "2024-03-01", timezone="Asia/Tokyo")
    assert [part.first().user_id for part in (split.train, split.test)] == [1, 2]
    assert (split.train.count(), split.test.count()) == (1, 1)


def test_the_readers_options_for_a_version_are_honoured(spark, lists, tmp_path):
    for _ in range(2):
        lists.write.format("delta").mode("append").save(str(tmp_path))
    where = dict(path=str(tmp_path), format="delta")
    for key in ("versionAsOf", "versionasof"):
        opened = read(spark, **where, options={key: "0"})
        assert (opened.source.frame.count(), opened.version) == (4, 0)
    first = spark.sql(f"DESCRIBE HISTORY delta.`{tmp_path}`").where("version = 0")
    (at,) = first.selectExpr("string(timestamp)").first()
    assert read(spark, **where, options={"timestampAsOf": at}).source.frame.count() == 4
    with pytest.raises(ValueError, match="version and versionAsOf each choose"):
        Input(**where, version=1, options={"versionAsOf": "0"})
    with pytest.raises(rs.InputError, match="no Delta table"):
        read(spark, path=str(tmp_path), format="csv", options={"versionAsOf": "0"})
