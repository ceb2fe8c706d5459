"""For clusters whose units work in buffers of their own: what lies there, and how the rest gets there and back."""
