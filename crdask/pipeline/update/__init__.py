"""Adding samples to a model, correcting its labels, and removing classes from it."""
