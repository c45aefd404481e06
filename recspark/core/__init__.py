"""Arrays, sets and placements, in NumPy. Nothing here loops over users."""
