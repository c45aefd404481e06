"""Comparisons, gates, findings and changes."""
