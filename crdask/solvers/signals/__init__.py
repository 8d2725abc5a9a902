"""The kernels behind the views of signals."""
