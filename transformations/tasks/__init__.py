"""Loops that each cluster runs on its own: recurrences, indirect accesses and branches on data."""
