"""Stencils: how they are found, how they are cut into blocks and windows, and which halos have to travel when."""
