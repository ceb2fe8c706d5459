"""Cuts a stencil into blocks in space and time."""
