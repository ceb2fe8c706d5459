"""Cutting kernels into one cluster's tiles."""
