"""Splits of events into training and test parts. See docs/splits.md."""
