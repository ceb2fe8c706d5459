"""Makes a kernel's index arithmetic take the time that a control core needs for it, once it is optimised.

The host's compiler has no say in this, so the cycles are the same on every host.
"""

import functools

from softhier.sim.metering.calls import is_shift
from softhier.sim.metering.placing import place_work
from softhier.sim.metering.syntax import functions_of


@functools.lru_cache(maxsize=16)
def metered(code: str) -> str:
    """The same C, whose expressions tell the simulator of the work that is done there. Lines keep their numbers."""
    functions = functions_of(code)
    shifts = (node for function in functions.values() for node in function.body.walk() if is_shift(node))
    marks = [(call.start + len(call.name), 0, "_by_shifting") for call in shifts]
    for (start, end), work in place_work(functions).items():
        # Of the expressions that start at one place, the longest opens first.
        marks += [(start, -end, f"(sh_note_arithmetic{tuple(work)}, "), (end, -len(code) - 1, ")")]
    pieces, done = [], 0
    for at, _, text in sorted(marks):
        pieces += [code[done:at], text]
        done = at
    return "".join([*pieces, code[done:]])
