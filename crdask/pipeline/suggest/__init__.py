"""Suggesting which samples of an unlabelled pool to label next."""
