"""BSP descriptions, their checker, and the transformation that applies them."""
