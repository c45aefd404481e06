"""Intervals and tests, from sums."""
