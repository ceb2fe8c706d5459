"""Finds the best mapping of a program by simulating the likeliest ones."""
