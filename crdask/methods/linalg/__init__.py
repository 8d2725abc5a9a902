"""The matrix decompositions that several methods share."""
