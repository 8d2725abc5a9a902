"""The reducer's outputs: tables, predictions, the summary, and the files that hold them."""
