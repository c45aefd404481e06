"""The Delta result tables."""
