"""Moves operands into L1, and places arrays in L1 and HBM."""
