"""Threads, processes, clusters and progress. Nothing here knows of classifiers."""
