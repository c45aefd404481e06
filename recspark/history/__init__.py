"""Read stored runs back: which there are, how a metric moves, and why."""
