"""The built-in dataflows. Each gives its descriptions for a subgraph, or raises NotApplicableError."""

from collections.abc import Callable, Iterable

from softhier.ir.program import Program
from softhier.transformations.bsp.dataflows.cannon import cannon
from softhier.transformations.bsp.dataflows.direct import direct
from softhier.transformations.bsp.dataflows.halo import halo
from softhier.transformations.bsp.description import Description
from softhier.transformations.bsp.subgraphs import Subgraph

DATAFLOWS: dict[str, Callable[[Subgraph, Program], Iterable[Description]]] = {
    "cannon": cannon,
    "halo": halo,
    "direct": direct,
}
