"""Builds a C program against the simulator, and runs it in a process of its own."""

from softhier.sim.image import HbmArray
from softhier.sim.launch import Counters, Run, Settings, simulate

__all__ = ["Counters", "HbmArray", "Run", "Settings", "simulate"]
