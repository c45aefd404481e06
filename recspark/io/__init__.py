"""Open the inputs of a run, and normalize their columns, ids, shapes and times."""
