"""Finding the training labels that are probably wrong, and showing them."""
