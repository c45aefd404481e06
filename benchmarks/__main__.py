"""`python -m benchmarks [NAME ...]`: time recspark beside its peers. See docs/performance.md."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import factors, lists
from recspark.session import get_session

BENCHMARKS = {
    "lists": lists.beside_ranking_evaluator,
    "driver": lists.driver_memory,
    "factors": factors.beside_lightfm,
    "workers": factors.worker_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds after the warm-up")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")

    # The heap is claimed at the start, so that neither side pays for growing it.
    heap = "-Xms8g -XX:+AlwaysPreTouch"
    spark = get_session({"spark.driver.memory": "8g", "spark.driver.extraJavaOptions": heap})
    print(f"Spark {spark.version}, {os.cpu_count()} cores")
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="recspark-benchmark-") as folder:
            BENCHMARKS[name](spark, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
