"""Linear algebra and searches that several methods share."""
