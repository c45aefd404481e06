"""What all kinds of model share in a task: a batch's context, the catalogue and the `Ranker`."""
