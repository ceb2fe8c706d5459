"""Checks a transformed program against a reference that shares none of its making."""

from softhier.verification.check import Check
from softhier.verification.comparison import Comparison
from softhier.verification.references import FunctionReference, GraphReference

__all__ = ["Check", "Comparison", "FunctionReference", "GraphReference"]
