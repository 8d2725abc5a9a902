"""Samples, their schema and their kinds. Every other layer builds on these."""
