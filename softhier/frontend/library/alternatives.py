"""Operations on a number whose type depends on the path taken. It is held in one type, which must not show."""

import cmath
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from softhier.frontend.tensors.builder import NotStaticError, builder
from softhier.frontend.tensors.scalars import Alternative, Scalar, class_of, summarized
from softhier.ir.blocks import Loop, While
from softhier.ir.operations import operate
from softhier.ir.values import Value, constant

REMEDY = "give it one type from the start, as in `x.dtype.type(0)`"
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}  # of NumPy's kinds of types
_ROUNDING = 1e-2
_MOST_CHECKS = 64


def has_alternatives(operands: Sequence[Any]) -> bool:
    return any(isinstance(operand, Scalar) and operand.alternatives for operand in operands)


def is_rounded(exact: Any, held: Any) -> bool:
    """Whether the two numbers differ by no more than rounding."""
    return cmath.isclose(exact, held, rel_tol=_ROUNDING) or (cmath.isnan(exact) and cmath.isnan(held))


def follow(function: Callable[..., Any], operands: Sequence[Any], result: Scalar) -> bool:
    """Gives the result its alternatives, and makes the call fail where a known one would have another value.

    Returns whether all operands may be Python numbers on a path where their values are not known.
    """
    own = [_own(operand) for operand in operands]
    choices = [[first, *getattr(operand, "alternatives", ())] for first, operand in zip(own, operands, strict=True)]
    alternatives, may_all_be_python = [], False
    for path in itertools.islice(itertools.product(*choices), 1, None):
        is_known = all(choice.number is not None for choice in path)
        outcome = _outcome(function, [choice.example for choice in path])
        if outcome is not None:
            if _RANKS[np.dtype(type(outcome)).kind] > _RANKS[result.dtype.kind]:
                raise NotStaticError(f"the result depends on whether an operand is still a Python number: {REMEDY}")
            alternatives.append(Alternative(type(outcome), outcome if is_known else None))
        if is_known:
            _check_known_path(function, operands, path, outcome)
        elif all(choice.is_python for choice in path):
            may_all_be_python = True
    result.alternatives = summarized(alternatives, class_of(result))
    return may_all_be_python


def _own(operand: Any) -> Alternative:
    return Alternative(class_of(operand), None if isinstance(operand, Scalar) else operand)


def _outcome(function: Callable[..., Any], numbers: list[Any]) -> Any:
    """None for an error."""
    if function in (operator.pow, operator.lshift) and isinstance(numbers[1], int) and numbers[1] > 64:
        numbers = [numbers[0], 64] if isinstance(numbers[0], int) else numbers  # It overflows, and need not take long.
    try:
        with np.errstate(all="ignore"):
            return function(*numbers)
    except (ArithmeticError, ValueError, TypeError):
        return None


def _check_known_path(
    function: Callable[..., Any], operands: Sequence[Any], path: Sequence[Alternative], outcome: Any
) -> None:
    with np.errstate(all="ignore"):
        held = [class_of(operand)(choice.number) for operand, choice in zip(operands, path, strict=True)]
    ours = _outcome(function, held)
    if outcome is not None and ours is not None and is_rounded(outcome, ours):
        return
    differences = [
        is_other_than(operand, number)
        for operand, number in zip(operands, held, strict=True)
        if isinstance(operand, Scalar)
    ]
    numbers = " and ".join(repr(choice.number) for choice in path)
    effect = "is an error" if outcome is None else f"gives {outcome!r}"
    problem = f"this {effect} for {numbers}, but not once an operand is a NumPy scalar: {REMEDY}"
    builder().check(operate("or", *differences) if differences[1:] else differences[0], problem)


def is_other_than(scalar: Scalar, number: Any) -> Value:
    return operate("ne", scalar.value, constant(np.asarray(number).item(), scalar.value.dtype))


def rule_out(paths: Sequence[tuple[Scalar, Alternative]]) -> None:
    """For alternatives that would give an array another type. Where the value tells, only that path is refused."""
    # In a loop, the first iteration may well take that path, and can be read on its own.
    is_in_loop = any(isinstance(region.head, Loop | While) for region in builder().region.outwards())
    for scalar, alternative in paths:
        problem = (
            f"the array's type depends on whether a number is still a Python {alternative.kind.__name__}: {REMEDY}"
        )
        if alternative.number is None or is_in_loop or len(paths) > _MOST_CHECKS:
            raise NotStaticError(problem)
        with np.errstate(all="ignore"):
            builder().check(is_other_than(scalar, class_of(scalar)(alternative.number)), problem)


def python_paths(operands: Iterable[Any]) -> list[tuple[Scalar, Alternative]]:
    scalars = [operand for operand in operands if isinstance(operand, Scalar)]
    return [(scalar, alternative) for scalar in scalars for alternative in scalar.alternatives if alternative.is_python]
