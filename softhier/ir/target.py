"""What a program is compiled for, and what has been decided about it so far."""

import enum
from typing import Literal

from pydantic import BaseModel

from softhier.arch import Machine

TARGET_FORMAT = 2  # of a saved SDFG


class Phase(enum.StrEnum):
    """How far a program has come. It decides which steps can still change the program."""

    ORIGINAL = "original"  # No step has changed it, so the points of a map may depend on one another.
    REWRITTEN = "rewritten"
    ROUTED = "routed"  # Its operands go through the units' own memories, at fixed addresses.
    FINISHED = "finished"  # It has its waits and barriers.


class Remark(BaseModel):
    """What the report says about one kernel. No pass reads it."""

    dataflow: str | None = None
    tile: tuple[int, ...] = ()
    time_depth: int | None = None
    fused_with: str | None = None  # the first of the kernels that it runs with
    part: str | None = None  # the first of those that share its time: fused ones, a stencil's, a task's
    declined: dict[str, str] = {}  # the reason, by step


class UserOperation(BaseModel):
    """What `vector_operation` was given."""

    parameters: tuple[str, ...]
    c: str
    cost: int
    reference: str  # an expression of the parameters, as a tasklet spells it


class Narrowed(BaseModel):
    """What the step Narrow was given."""

    format: str
    operands: tuple[str, ...]
    scales: str


class Pinned(BaseModel):
    """What the step Pin was given."""

    dataflow: str = ""
    grid: tuple[int, ...] = ()
    variant: int = 0
    stationary: str = ""
    tile: tuple[int, ...] = ()
    time_depth: int = 0


class Target(BaseModel):
    format: Literal[2] = 2
    machine: Machine
    sizes: dict[str, int]
    phase: Phase = Phase.ORIGINAL
    is_hand_written: bool = False  # as tile tasks, so that no step may choose or rearrange anything
    remarks: dict[str, Remark] = {}
    index_ranges: dict[str, tuple[int, int]] = {}  # of the arguments that hold indices, for making inputs up
    operations: dict[str, UserOperation] = {}
    narrowed: list[Narrowed] = []
    pins: dict[str, Pinned] = {}

    def remark(self, kernel: str) -> Remark:
        return self.remarks.setdefault(kernel, Remark())
