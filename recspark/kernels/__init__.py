"""Array code that runs on executors. Nothing here imports pyspark or loops over users."""
