"""Machine descriptions."""

from softhier.arch.loading import load_machine, preset_names
from softhier.arch.machine import Controller, Machine, Mmu

__all__ = ["Controller", "Machine", "Mmu", "load_machine", "preset_names"]
