"""From a view's features to a dictionary: imputation, projection, noise and scaling."""
