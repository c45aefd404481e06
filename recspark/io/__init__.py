"""Read the inputs that a config names."""
