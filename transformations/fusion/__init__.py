"""Decides which kernels go on the mesh together."""
