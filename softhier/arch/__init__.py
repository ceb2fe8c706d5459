"""Machine descriptions."""

from softhier.arch.components import Mmu
from softhier.arch.loading import load_machine, preset_names
from softhier.arch.machine import Controller, Machine

__all__ = ["Controller", "Machine", "Mmu", "load_machine", "preset_names"]
