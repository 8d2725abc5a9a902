"""Tables: one module per format gives the cells, and the rest say what each column is."""
