"""The kinds of model: what each needs from Spark, and its placements in NumPy."""
