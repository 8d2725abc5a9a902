"""Compiled solvers. Import each from its own module: Numba is slow to load."""
