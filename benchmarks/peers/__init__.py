"""Scripts for libraries that cannot share recspark's environment."""
