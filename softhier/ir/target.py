"""The machine and the sizes that an SDFG is bound to, kept inside the SDFG so that they are saved with it."""

import json
from typing import Literal

import dace
from dace.properties import CodeBlock
from pydantic import BaseModel, ValidationError

from softhier.arch import Machine
from softhier.errors import ArgumentError

FORMAT_VERSION = 1
_KEY = "softhier"  # of the SDFG's global code, where DaCe keeps text for each back end and prints only its own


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
    format: Literal[1] = 1
    machine: Machine
    sizes: dict[str, int]
    is_rewritten: bool = False  # by a step, so that the points of its maps are known to be independent
    is_hand_written: bool = False  # as tile tasks, so that no step may choose or rearrange anything
    remarks: dict[str, Remark] = {}
    index_ranges: dict[str, tuple[int, int]] = {}  # of the arguments that hold indices, for making inputs up
    operations: dict[str, UserOperation] = {}
    narrowed: list[Narrowed] = []
    pins: dict[str, Pinned] = {}

    def remark(self, kernel: str) -> Remark:
        return self.remarks.setdefault(kernel, Remark())


def find_target(sdfg: dace.SDFG) -> Target | None:
    if not isinstance(sdfg, dace.SDFG):
        raise ArgumentError(f"expected an SDFG, not a {type(sdfg).__name__}: use program.to_sdfg() or kernel.sdfg")
    if _KEY not in sdfg.global_code:
        return None
    try:
        stored = json.loads(sdfg.global_code[_KEY].code.removeprefix("//"))
        if stored["format"] != FORMAT_VERSION:
            raise ArgumentError(
                f"the SDFG was saved in softhier's format {stored['format']}, but this softhier reads {FORMAT_VERSION}"
            )
        return Target.model_validate(stored)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise ArgumentError(f"the SDFG's record of its machine and sizes is damaged: {error}") from None


def target_of(sdfg: dace.SDFG) -> Target:
    if target := find_target(sdfg):
        return target
    raise ArgumentError("the SDFG has no machine and no sizes yet: apply Bind(arch=..., sizes={...}) first")


def set_target(sdfg: dace.SDFG, target: Target) -> None:
    sdfg.global_code[_KEY] = CodeBlock("//" + target.model_dump_json(), dace.Language.CPP)
