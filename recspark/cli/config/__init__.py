"""The job's config: its keys, and the checks that need no Spark. See docs/config.md."""
