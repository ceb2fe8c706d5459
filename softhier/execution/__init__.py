"""Running a finished SDFG on the simulator, and the report of that run."""

from softhier.execution.executable import Executable
from softhier.execution.report import Report

__all__ = ["Executable", "Report"]
