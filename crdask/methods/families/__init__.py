"""The built-in methods, with one module for each family."""
