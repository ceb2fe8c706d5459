"""Chooses a dataflow, a grid and a tile for each subgraph by their estimates, and carries the choice out."""
