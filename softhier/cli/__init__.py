"""The softhier-opt command."""
