"""Compiled solvers for the lasso, the group lasso and matching pursuit."""
