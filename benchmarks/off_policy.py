"""20 million logged rows: `ips` and its kin beside Open Bandit Pipeline, and `pbm` beside NDCG."""

from functools import partial
from typing import Any

import recspark as rs
from benchmarks.data import Tables
from benchmarks.peers.environment import timed_obp
from benchmarks.processes import with_worker_peak
from benchmarks.timing import Timed, Way, race, timed

ROWS, ROWS_A_USER, ITEMS, POSITIONS = 20_000_000, 200, 34, 3
OBP_ROWS = 4_000_000
"""obp holds two arrays of rows x items x positions, and copies of them: about 2.3 KB a row."""
METRICS = ["ips", "snips", "dm", "dr", "ips[clip=2]", "dr[clip=2]"]
SHOWN, REQUESTS_A_USER, QUERIES = 10, 10, 20_000
LOOKS = {position: 1 / position for position in range(1, SHOWN + 1)}


def write(tables: Tables, rows: int) -> Tables:
    """A log in which every item is as likely, a policy for each user, and predicted rewards."""
    users, spark = rows // ROWS_A_USER, tables.spark
    tables["log"] = spark.range(rows, numPartitions=8).selectExpr(
        f"id div {ROWS_A_USER} AS user_id",
        f"pmod(xxhash64(id), {ITEMS}) AS item_id",
        f"id % {POSITIONS} + 1 AS position",
        "int(pmod(xxhash64(id, 1), 100) < 5) AS click",
        f"1 / {ITEMS} AS propensity",
    )
    pairs = spark.range(users * ITEMS, numPartitions=4).selectExpr(
        f"id div {ITEMS} AS user_id", f"id % {ITEMS} AS item_id"
    )
    tables["rewards"] = pairs.selectExpr("*", "pmod(xxhash64(*), 100) / 1000 AS reward")
    share = f"pow((user_id + item_id + position) % {ITEMS}, 2) / {sum(i * i for i in range(ITEMS))}"
    cells = pairs.selectExpr("*", f"explode(sequence(1, {POSITIONS})) AS position")
    tables["policy"] = cells.selectExpr("*", f"{share} AS probability")
    return tables


def with_recspark(tables: Tables) -> dict[str, float]:
    """With intervals, the comparison with the logging policy, and all checks."""
    result = rs.evaluate(
        rs.Policy(tables["policy"]),
        tables["log"],
        METRICS,
        predicted_rewards=tables["rewards"],
        columns=rs.Columns(relevance="click", position="position", propensity="propensity"),
    )
    return {row.metric: row.value for row in result.metrics.collect() if row.model == "model"}


def beside_obp(tables: Tables, rounds: int) -> None:
    """The values must agree to 1e-9. obp gives no intervals here."""
    small = write(tables.part("small"), OBP_ROWS)
    ways: dict[str, Way] = {
        "recspark": partial(with_recspark, small),
        "obp": lambda: Timed(*timed_obp(small.folder)),
    }
    race(
        f"{OBP_ROWS:,} logged rows, {ITEMS} items x {POSITIONS} positions",
        ways,
        rounds,
        once=["obp"],
    )
    large = write(tables.part("large"), ROWS)
    run, peak = with_worker_peak(lambda: timed(partial(with_recspark, large)))
    print(f"  {ROWS:,} rows: {run.seconds:.0f} s, {peak:.0f} MiB in a worker")


def write_clicks(tables: Tables, rows: int) -> None:
    """A search log in which two versions of a ranker swap neighbours, and a new model's scores."""
    slot, user = f"id % {SHOWN}", f"id div {SHOWN * REQUESTS_A_USER}"
    query = f"pmod(xxhash64(id div {SHOWN}), {QUERIES})"
    # The second version swaps the positions 1 and 2, 3 and 4, ..., or else 2 and 3, 4 and 5, ...
    swapped = f"pmod((({slot} + {query} % 2) ^ 1) - {query} % 2, {SHOWN})"
    tables["clicks"] = tables.spark.range(rows, numPartitions=8).selectExpr(
        f"{user} AS user_id",
        f"id div {SHOWN} AS request_id",
        f"{query} AS query",
        f"{query} * {SHOWN} + if({user} % 2 = 0, {slot}, {swapped}) AS item_id",
        f"int({slot} + 1) AS position",
        f"int(pmod(xxhash64(id, 2), 1000) < 350 / ({slot} + 1)) AS click",
        "pmod(xxhash64(id, 1), 1000000000000000) / 1e15 AS p_new",
    )


def on_clicks(tables: Tables, metric: str, examination: Any = None) -> dict[str, float]:
    """With intervals and all checks. NDCG is spared the column of positions."""
    log = tables["clicks"]
    position = "position" if examination else None
    result = rs.evaluate(
        {"new": rs.Scores(log, "p_new")},
        log,
        [metric],
        examination=examination,
        columns=rs.Columns(request="request_id", relevance="click", position=position),
    )
    return {row.metric: row.value for row in result.metrics.collect() if row.model == "new"}


def pbm_beside_ndcg(tables: Tables, rounds: int) -> None:
    """`pbm` must agree with its formula in Spark SQL. Estimating the curve is timed apart."""
    write_clicks(tables, ROWS)
    rank = "row_number() OVER (PARTITION BY request_id ORDER BY p_new DESC)"
    moved = tables["clicks"].selectExpr(f"click * position / {rank} AS reward")
    (expected,) = moved.selectExpr(f"sum(reward) / {ROWS // SHOWN}").collect()[0]
    ways = {
        "ndcg": partial(on_clicks, tables, f"ndcg@{SHOWN}"),
        "pbm": partial(on_clicks, tables, f"pbm@{SHOWN}", LOOKS),
    }
    race(f"{ROWS:,} impressions", ways, rounds, checks={"pbm": {"pbm": expected}}, warm_ups=1)
    from_swaps = partial(on_clicks, tables, f"pbm@{SHOWN}", {"context": ["query"]})
    run, peak = with_worker_peak(lambda: timed(from_swaps))
    print(f"  pbm with the curve from the log: {run.seconds:.1f} s, {peak:.0f} MiB in a worker")
