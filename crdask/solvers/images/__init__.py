"""Kernels that resize images and apply filters to them."""
