"""Groups of dependent samples, and the splits and folds that keep them together."""
