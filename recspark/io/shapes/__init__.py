"""Bring the shapes in which inputs come to the fixed columns that a run reads."""
