"""Score items by each baseline, from the training events."""
