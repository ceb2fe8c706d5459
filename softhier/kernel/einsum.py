"""Parses `np.einsum` as a plain map.

DaCe's own version makes a matrix product of views whose strides are wrong once the operands order their indices
differently, as in "fd,edf->e", and its map mixes up the indices of an array that is given twice.
"""

import string
from collections import Counter
from collections.abc import Iterable

import dace
import numpy as np
from dace.frontend.python.newast import ProgramVisitor


def _subscripts(text: str, ranks: list[int]) -> tuple[list[str], str]:
    """Those of each operand and of the result, with letters in place of `...`."""
    given, arrow, result = text.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum has subscripts for {len(terms)} operands, but is given {len(ranks)}")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in text)[: max(0, *hidden)]
    if not arrow:
        result = "..." + "".join(
            sorted(letter for letter, count in Counter(given).items() if count == 1 and letter.isalpha())
        )
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    result = result.replace("...", spare)
    letters = set("".join(terms))
    if (
        [*map(len, terms)] != ranks
        or not set(result) <= letters <= set(string.ascii_letters)
        or len(set(result)) < len(result)
    ):
        raise ValueError(f"the subscripts {text} do not suit einsum's operands")
    return terms, result


def einsum_as_map(
    visitor: ProgramVisitor, sdfg: dace.SDFG, state: dace.SDFGState, text: object, *names: str, optimize: object = False
) -> str:
    arrays = [sdfg.arrays[name] for name in names]
    terms, kept = _subscripts(str(text), [0 if isinstance(a, dace.data.Scalar) else len(a.shape) for a in arrays])
    lengths: dict[str, object] = {}
    for term, array in zip(terms, arrays, strict=True):
        for letter, length in zip(term, array.shape, strict=False):
            if lengths.get(letter, 1) == 1:
                lengths[letter] = length
            elif length != 1 and str(length) != str(lengths[letter]):
                raise ValueError(f"einsum's index {letter} has the lengths {lengths[letter]} and {length}")
    dtype = dace.dtype_to_typeclass(np.result_type(*(array.dtype.type for array in arrays)).type)
    shape = [lengths[letter] for letter in kept] or [1]
    result, _ = sdfg.add_transient(visitor.get_target_name(), shape, dtype, find_new_name=True)

    def element(name: str, term: str, combine: str | None = None) -> dace.Memlet:
        point = (
            "0" if length == 1 else f"__{letter}" for letter, length in zip(term, sdfg.arrays[name].shape, strict=False)
        )
        return dace.Memlet(f"{name}[{', '.join(point) or 0}]", wcr=combine)

    def add_map(
        label: str, letters: Iterable[str], inputs: dict[str, dace.Memlet], code: str, combine: str | None
    ) -> None:
        added = visitor._add_state(label)
        ranges = {f"__{letter}": f"0:{lengths[letter]}" for letter in letters} or {"__once": "0:1"}
        outputs = {"__out": element(result, kept, combine)}
        added.add_mapped_tasklet(
            label, ranges, inputs, code, outputs, external_edges=True, debuginfo=visitor.current_lineinfo
        )

    factors = {f"__in{at}": element(name, term) for at, (name, term) in enumerate(zip(names, terms, strict=True))}
    code = "__out = " + " * ".join(f"dace.{dtype.to_string()}({name})" for name in factors)
    if len(kept) < len(lengths):
        add_map("einsum_start", kept, {}, "__out = 0", None)
    add_map("einsum", lengths, factors, code, "lambda a, b: a + b" if len(kept) < len(lengths) else None)
    return result
