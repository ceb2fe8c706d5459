"""Runs SDFGs on DaCe's CPU back end: the original as the reference, and ours after any step."""

from softhier.sdfg.cpu.running import CpuProgram

__all__ = ["CpuProgram"]
