"""Compiled kernels of the views and of the channel weights."""
