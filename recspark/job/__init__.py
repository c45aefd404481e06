"""The batch job: run a config, store the result, and hold it against earlier runs."""
