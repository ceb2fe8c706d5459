"""Presenting a run to people and to programs."""
