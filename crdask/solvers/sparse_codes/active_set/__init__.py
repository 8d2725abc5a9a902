"""The compiled lasso: an active-set method that adds violating atoms until none is left.

A query z of unit length gets the code s that minimises

    ½‖z − Ψs‖² + ½ Σ ridgeⱼ sⱼ² + level · Σ weightⱼ |sⱼ|.

An atom violates optimality by |ψⱼᵀr| − level · weightⱼ, with r = z − Ψs. Letting one in lowers
the objective, so no support comes twice, whatever the ties. Single precision only ever proposes
atoms: the code is computed, and certified, in double precision.

There are two searches, which take the same `steps` on a `Support`, each in its own precision.
`homotopy.follow_paths` searches a `sketch`, the Gram matrix in single precision, and then certifies
what it found. `exact.improve` searches a pool of atoms in double precision, with no Gram matrix.

Python allocates all the arrays. The kernels pass bare addresses to each other and work in whole
runs of `lanes`, so every vector is padded with zeros, and so are the atoms and the queries.
"""
