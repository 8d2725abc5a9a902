"""Comparing methods across the data sets of several runs."""
