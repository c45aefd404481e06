"""A chain of models, from retrieval to the list that is shown. See docs/funnel.md."""
