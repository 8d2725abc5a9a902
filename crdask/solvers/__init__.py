"""Compiled solvers. Import each from its own module: Numba is slow to load.

Docstrings here give shapes with n atoms, d features, q queries and K classes. Atoms and queries are
rows. In formulas, Ψ has the atoms as its columns, z is a query, s its code, and r = z − Ψs.
"""
