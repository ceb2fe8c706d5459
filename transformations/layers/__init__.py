"""Equal layers become a loop."""
