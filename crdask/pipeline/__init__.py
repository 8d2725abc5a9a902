"""Planning a sweep, computing its missing blocks on Dask, and reducing them."""
