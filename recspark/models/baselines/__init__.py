"""Models that recspark builds itself, from `train` alone."""
