"""Combiners, which read only validation scores and labels, and the statistics of their results."""
