"""Multidimensional scaling by a network."""
