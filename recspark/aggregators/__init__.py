"""Aggregators: each adds up one thing over all users, and makes its rows of the result."""
