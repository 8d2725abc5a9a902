"""A run's Zarr store: its samples, splits, plan, scores and chosen model."""
