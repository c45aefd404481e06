"""`evaluate` and `Result`: the features put together on the engine."""
