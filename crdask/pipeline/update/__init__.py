"""Adding samples to a model, and removing classes from it."""
