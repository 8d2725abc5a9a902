"""Files of named arrays: one module per format lists them, and the rest pick the samples."""
