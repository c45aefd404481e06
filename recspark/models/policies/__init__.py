"""Models as policies: their chance of showing an item at a position. See docs/off-policy.md."""
