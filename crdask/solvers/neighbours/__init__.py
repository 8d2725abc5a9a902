"""Compiled distances, nearest-neighbour searches and codes over neighbours."""
