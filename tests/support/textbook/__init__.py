"""Model-written NumPy programs in textbook style, written without sight of the compiler."""

from . import algorithms, learning, numerics, signals, statistics_and_physics
from .examples import EXAMPLES

__all__ = ["EXAMPLES", "algorithms", "learning", "numerics", "signals", "statistics_and_physics"]
