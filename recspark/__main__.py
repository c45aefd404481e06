"""`python -m recspark`."""

from recspark.cli import main

if __name__ == "__main__":
    main()
