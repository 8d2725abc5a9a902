"""Choosing which unlabelled samples are most worth labelling.

One pass over the pool scores every sample, and keeps a `shortlist` of bounded size. Each sample on
it has an `embedding`, in which `coverage` then picks the batch.
"""
