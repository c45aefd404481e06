"""Common ground: whether a lead holds where both models of a paired gate had a chance.

Each module adds up one kind of evidence in the run's one pass, and only for the pairs that a gate
names. `doubts.py` gathers it for the gates. See docs/gates.md.
"""
