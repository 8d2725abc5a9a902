"""Solvers for queries of which some features are grossly wrong."""
