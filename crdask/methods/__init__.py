"""Candidates: each is fitted on a dictionary and turns a query into one score per class.

The compiled solvers are imported where a candidate is fitted, so that listing the candidates
does not start Numba.
"""
