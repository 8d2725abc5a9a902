"""Methods, each of which is fitted on a dictionary and gives a query one score for each class.

Formulas here follow the papers: z is a query, Ψ holds the atoms ψⱼ as columns, Ψᵢ holds those of
class i, and s is the query's code. In the arrays themselves, atoms and queries are rows.

The compiled solvers are imported where a method is fitted, so that listing the methods does not
start Numba.
"""
