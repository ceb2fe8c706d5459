"""Sequences and optional values inside a model. How many tensors they hold must be known when compiling."""

import itertools

import numpy as np

from softhier.frontend.onnx.operators.registry import Known, Tensor, operator
from softhier.frontend.onnx.tensors import along, integers


@operator("SequenceConstruct")
def construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> list[Tensor]:
    return []


@operator("SequenceLength")
def length(sequence: list[Tensor]) -> Tensor:
    return np.int64(len(sequence))


@operator("SequenceAt")
def element(sequence: list[Tensor], position: Known) -> Tensor:
    return sequence[position.item()]


@operator("SequenceInsert")
def inserted(sequence: list[Tensor], tensor: Tensor, position: Known = None) -> list[Tensor]:
    at = len(sequence) if position is None else position.item()
    return [*sequence[:at], tensor, *sequence[at:]]


@operator("SequenceErase")
def erased(sequence: list[Tensor], position: Known = None) -> list[Tensor]:
    rest = list(sequence)
    del rest[-1 if position is None else position.item()]
    return rest


@operator("SplitToSequence")
def split(x: Tensor, split: Known = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if split is None:
        return [x[along(axis, slice(at, at + 1) if keepdims else at)] for at in range(x.shape[axis])]
    sizes = integers(split) if split.ndim else [split.item()] * -(-x.shape[axis] // split.item())
    return [x[along(axis, slice(*ends))] for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@operator("ConcatFromSequence")
def concatenate(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@operator("Optional")
def optional(value: Tensor = None, *, type: object = None) -> Tensor:
    return value


@operator("OptionalHasElement")
def has_element(value: Tensor = None) -> Tensor:
    return np.bool_(value is not None)


@operator("OptionalGetElement")
def get_element(value: Tensor) -> Tensor:
    if value is None:
        raise ValueError("the optional value is empty")
    return value
