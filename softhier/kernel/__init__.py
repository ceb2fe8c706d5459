"""Compiling, calling and verifying a program from Python."""
