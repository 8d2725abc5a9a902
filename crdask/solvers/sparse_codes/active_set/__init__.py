"""The compiled lasso: an active-set method that adds violating atoms until none is left.

A query z of unit length gets the code s that minimises

    ½‖z − Ψs‖² + ½ Σ ridgeⱼ sⱼ² + level · Σ weightⱼ |sⱼ|.

An atom violates optimality by |ψⱼᵀr| − level · weightⱼ, with r = z − Ψs. Letting one in lowers
the objective, so no support comes twice, whatever the ties. Single precision only ever proposes
atoms: the code is computed, and certified, in double precision.
"""
