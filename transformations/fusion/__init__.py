"""Keeping the results of one kernel on the chip for the next."""
