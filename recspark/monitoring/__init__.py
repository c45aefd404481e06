"""Set a run beside the earlier runs of its name: references, lost volume and causes."""
