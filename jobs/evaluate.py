"""`spark-submit jobs/evaluate.py CONFIG [--date D] [--set key=value ...]`."""

import sys

from recspark.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
