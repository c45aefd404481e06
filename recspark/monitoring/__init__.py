"""Compare a run with the earlier runs of its name: reference runs, lost volume and causes."""
