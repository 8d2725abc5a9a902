"""One reader for each format of arrays."""
