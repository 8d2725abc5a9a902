"""Readers of signals that may differ in length, and the axes that files give their signals."""
