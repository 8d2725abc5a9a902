"""Spectra that are saved one to a file."""
