"""Splits, features and fitted models, shared by the sweep, `predict` and the estimators."""
