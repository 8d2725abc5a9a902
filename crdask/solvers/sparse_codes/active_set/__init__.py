"""The compiled lasso: an active-set method that adds violating atoms until none is left.

A query z of unit length gets the code s that minimises

    ½‖z − Ψs‖² + ½ Σ ridgeⱼ sⱼ² + level · Σ weightⱼ |sⱼ|.

An atom violates optimality by |ψⱼᵀr| − level · weightⱼ, with r = z − Ψs. Letting one in lowers
the objective, so no support comes twice, whatever the ties. Single precision only ever proposes
atoms: the code is computed, and certified, in double precision.

`homotopy.follow_paths` solves a dictionary whose Gram matrix fits in memory. It proposes a code
with the steps of `sketch`, and falls back on those of `exact`. `exact.improve` solves over a pool
of atoms, with no Gram matrix. Both keep their state in a `Support`, and allocate only at the start.
"""
