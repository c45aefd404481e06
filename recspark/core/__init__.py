"""Ragged arrays, item sets, ranks and sums, in NumPy. Nothing here loops over users."""
