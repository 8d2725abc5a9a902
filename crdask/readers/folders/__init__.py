"""Folders that hold one file for each sample."""
