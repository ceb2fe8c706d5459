"""Reads a Python function by running its syntax tree: on what is known in Python, and on data through the library."""
