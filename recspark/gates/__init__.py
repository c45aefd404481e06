"""Gates: the conditions that give a run its verdict. Each kind has a file of its own."""
