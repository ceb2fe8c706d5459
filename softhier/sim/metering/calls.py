"""What the calls of softhier.h add to the arithmetic in their arguments, where the compiler does not know those.

The figures are instructions in GVSoC's traces. What a call always takes is in the machine's [control] section.
"""

from collections.abc import Iterable, Iterator

from softhier.sim.metering.syntax import Function, Node

ARITHMETIC = {"sh_min", "sh_max", "sh_div", "sh_mod"}
POSITIONS = {"sh_row", "sh_col", "sh_vplanes", "sh_vrows"}
PLACES = {"sh_tile", "sh_at"}
STORES = {"sh_store", "sh_assign"}
# A pop is no instruction, and the cost of an access to elements includes their address and their loop.
FREE = {"sh_pop", "sh_load", "sh_vseek", *STORES}
# How many of the last arguments are sizes, and the instructions that test and scale one.
SIZES = {"sh_copy": (2, 6), "sh_push": (2, 6), "sh_matmul": (3, 3)}
# The sizes that the vector units share out.
JOBS = {"sh_vector": ("rows", "cols"), "sh_vector_by_rows": ("rows",), "sh_vector_by_blocks": ("rows",)}

_MOST_STEPPED_LOADS = 20  # With more in one loop, GCC keeps no pointers, and works each address out afresh.
_FRESH_ADDRESS, _UNKNOWN_STEP = 5, 3


def fields(job: Node, *names: str) -> list[Node]:
    return [node.parts[0] for node in job.walk() if node.kind == "field" and node.name in names]


def with_unknown_steps(functions: Iterable[Function]) -> set[str]:
    """The strip functions of jobs whose stride from plane to plane is no constant."""
    jobs = (node for function in functions for node in function.body.walk() if node.name in JOBS)
    return {
        job.parts[0].name
        for job in jobs
        for operands in fields(job, "operands")
        if any(not stride.name.isdigit() for operand in operands.parts for stride in operand.parts[2:3])
    }


def addressing(loop_body: Node, has_unknown_steps: bool) -> Iterator[tuple[Node, int]]:
    """The accesses in a strip function's loop that take more than a step of a pointer, and how much more."""
    is_crowded = _copies(loop_body, "sh_vfirst") > _MOST_STEPPED_LOADS
    for node in loop_body.walk():
        if node.name == "sh_vfirst" and is_crowded:
            yield node, _FRESH_ADDRESS
        if node.name == "sh_vload" and has_unknown_steps:
            yield node, _UNKNOWN_STEP


def is_shift(node: Node) -> bool:
    """Whether it divides data by a constant power of two."""
    match node:
        case Node("call", (operation, _, _, Node("call", (divisor,), "sh_integer")), "sh_binary"):
            is_power_of_two = divisor.name.isdigit() and int(divisor.name).bit_count() == 1
            return is_power_of_two and operation.name in ("SH_FLOORDIV", "SH_MOD")
    return False


def _copies(node: Node, name: str) -> int:
    """Of a call, once the loops are unrolled."""
    match node:
        case Node("unrolled", (_, Node("<", (_, bound)), _, body)) if bound.name.isdigit():
            return int(bound.name) * _copies(body, name)
    return (node.name == name) + sum(_copies(part, name) for part in node.parts)
