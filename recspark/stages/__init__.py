"""The Spark stages of an evaluation. None of them reads or writes storage."""
