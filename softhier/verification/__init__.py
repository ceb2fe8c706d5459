"""Comparing a transformed program's results with the original's."""

from softhier.verification.comparison import Comparison, Reference

__all__ = ["Comparison", "Reference"]
