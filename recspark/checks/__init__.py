"""The counts that account for every user and row of a run."""
