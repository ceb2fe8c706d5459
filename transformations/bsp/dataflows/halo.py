"""The halo exchange: each cluster keeps a block of every field, and sends its neighbours the borders that they read."""

import itertools
from collections.abc import Iterator

from softhier.ir.indices import ceil_quotient
from softhier.transformations.bsp.description import Description, Hold, Send, coordinates
from softhier.transformations.bsp.problem import Problem
from softhier.transformations.bsp.subgraphs import TimeLoop
from softhier.transformations.canonical.temporaries import is_private


def halo(problem: Problem) -> Iterator[Description]:
    if not isinstance(subgraph := problem.subgraph, TimeLoop):
        return
    i, j = coordinates(2)
    rows, cols = (ceil_quotient(len(span), size) for span, size in zip(subgraph.hull(), subgraph.tile, strict=True))
    yield Description(
        name="halo",
        grid=(rows, cols),
        distribution=[Hold(field, tile=(i, j), halo=widths) for field, widths in subgraph.halos.items()],
        supersteps=None,
        compute=(i, j),
        communication=[
            Send(field, to=(i + up, j + right), part=part, name=_direction(up, right))
            for field in subgraph.written
            for (up, right), part in _borders(subgraph, field).items()
            if abs(up) < rows and abs(right) < cols
        ],
        collection=[field for field in subgraph.written if not is_private(problem.program, field, subgraph.loop.body)],
    )


def _borders(subgraph: TimeLoop, field: str) -> dict[tuple[int, ...], list[range]]:
    """For each neighbour, given by its distance in blocks: the part of this cluster's block that it reads."""
    borders: dict[tuple[int, ...], list[range]] = {}
    offsets = (offset for kernel in subgraph.statements for name, offset in subgraph.offsets(kernel) if name == field)
    for offset in offsets:
        for pieces in itertools.product(*map(_pieces, offset, subgraph.tile)):
            distance, part = zip(*pieces, strict=True)
            known = borders.get(distance, part)
            borders[distance] = [
                range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(known, part, strict=True)
            ]
    return {distance: part for distance, part in sorted(borders.items()) if any(distance)}


def _pieces(offset: int, size: int) -> list[tuple[int, range]]:
    """Along one dimension: who reads which piece of this block when everyone reads at the offset."""
    blocks, rest = divmod(offset, size)
    return [
        (distance, piece) for distance, piece in ((-blocks, range(rest, size)), (-blocks - 1, range(rest))) if piece
    ]


def _direction(up: int, right: int) -> str:
    return "_".join(["north"] * up + ["south"] * -up + ["east"] * right + ["west"] * -right)
