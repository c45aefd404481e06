"""The accumulators behind the table `metrics`: a value for each model and group of users."""
