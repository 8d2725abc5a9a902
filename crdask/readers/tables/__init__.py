"""Tables: each module in `formats` gives the cells, and the others decide what each column is."""
