"""Confidence intervals and significance tests, computed from sums over users."""
