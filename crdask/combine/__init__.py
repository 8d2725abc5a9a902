"""Combiners: they read validation scores and labels, and nothing else."""
