"""Overlaps transfers with computations, and adds the waits and barriers."""
