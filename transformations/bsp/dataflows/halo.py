"""The halo exchange: each cluster keeps a block of every field, and sends its neighbours the borders that they read."""

from collections.abc import Iterator

from softhier.ir.indices import all_of, within
from softhier.transformations.bsp.description import Description, Hold, Send, coordinates
from softhier.transformations.bsp.problem import Problem
from softhier.transformations.stencils.borders import borders_of


def halo(problem: Problem) -> Iterator[Description]:
    if not (blocking := problem.blocking(exchanges=True)):
        return
    stencil, here = blocking.stencil, coordinates(len(blocking.spans))
    yield Description(
        name="halo",
        grid=blocking.spans,
        distribution=[Hold(field, tile=here, halo=widths) for field, widths in stencil.halos.items()],
        supersteps=None,
        tile=blocking.tile,
        time_depth=blocking.time_depth,
        compute=here,
        communication=[
            Send(
                border.field,
                to=[at + distance for at, distance in zip(here, border.distance, strict=True)],
                part=border.part,
                shift=border.shift,
                when=all_of(*(within(at - r.start, len(r)) for at, r in zip(here, border.senders, strict=True))),
                name=border.name,
            )
            for border in borders_of(blocking)
        ],
        collection=stencil.results,
    )
