"""Bring each user's rows together, and add up what is made of them. See docs/development.md.

The engine knows no metric and no kind of model.
"""
