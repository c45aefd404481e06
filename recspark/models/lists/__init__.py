"""Models given as recommendations: scored or ranked rows, or arrays."""
