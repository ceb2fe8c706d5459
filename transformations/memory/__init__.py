"""Moves between memories, their overlap with computation, addresses and waits."""
