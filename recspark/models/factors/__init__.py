"""Models given as embeddings. See docs/factors.md."""
