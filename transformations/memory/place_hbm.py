import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dace.properties import Property

from softhier.arch import Machine
from softhier.errors import ArgumentError, CapacityError
from softhier.ir.affine import ceil_quotient
from softhier.ir.arrays import Buffer
from softhier.ir.blocks import Statement
from softhier.ir.layout import Digit, Layout, Share, aligned
from softhier.ir.overlap import SiteAccess
from softhier.ir.program import Program
from softhier.ir.walking import sites
from softhier.transformations.analysis.lifetimes import Lives, hbm_lives
from softhier.transformations.memory.spreading import Spreading, can_be_cut
from softhier.transformations.step import Step

_SMALL_BYTES = 1024  # Smaller temporaries would save little by sharing bytes, and do so only if HBM is short.


class PlaceHbm(Step):
    """Gives each array a layout and an offset in HBM, so that the channels and the links share the traffic evenly.

    Before, and after on a machine with a controller on the west edge and one on the south edge::

        A, B, C                                 A at west + 0, B at south + 0,
                                                C at 524288, its tiles behind the two in turn

    Temporaries that are never alive together share bytes. An array stays row-major behind one controller unless
    blocks make its transfers faster, or it is too large.
    """

    name = "place-hbm"
    looks_for = "an array"
    suits_tile_tasks = True
    follows_transfers = True
    layout = Property(
        dtype=str, default=None, allow_none=True, desc="row-major, to have blocks only where HBM is short"
    )

    def transform(self, program: Program) -> int:
        if self.layout not in (None, "row-major"):
            raise ArgumentError(f"the layout of {self.name} can only be row-major, not {self.layout}")
        program.target.is_kept_row_major = self.layout is not None
        touches: dict[str, list[SiteAccess]] = defaultdict(list)
        for site in sites(program.body):
            for access in site.leaf.accesses if isinstance(site.leaf, Statement) else []:
                touches[access.data].append(SiteAccess(site, access))
        arrays = {
            n: a for n, a in program.arrays.items() if not isinstance(a, Buffer) and (n in touches or a.is_interface)
        }
        # Only the DMA understands a blocked layout, so no other unit may access any of the arrays.
        is_final = all(touch.site.leaf.unit == "dma" for name in arrays for touch in touches[name])  # type: ignore[union-attr]
        fastest = Spreading(program, touches).layouts(self.layout is None) if is_final else {}
        names = sorted(arrays, key=lambda name: -arrays[name].stored_bytes)
        between_barriers, by_block = hbm_lives(program) if is_final else ({}, {})
        lives = {n: life for n, life in between_barriers.items() if arrays[n].stored_bytes > _SMALL_BYTES}, by_block
        # If the first attempt does not fit, temporaries share bytes even where that takes a barrier.
        attempts = (
            _places(program, names, layouts, own_lives)
            for layouts in _layouts(program, fastest, names if is_final else [], touches)
            for own_lives in lives
        )
        places = next(filter(None, attempts), None)
        if places is None and names:
            raise _overflow(program.machine, {name: arrays[name].stored_bytes for name in names})
        for name, (layout, offset) in (places or {}).items():
            in_blocks = None if layout.block == layout.shape else layout
            program.update_array(name, controller=layout.controllers[0], offset=offset, layout=in_blocks)
        return len(names)


def check_arguments_fit(machine: Machine, arrays: Mapping[str, tuple[Sequence[int], int]]) -> None:
    """Refuses arrays, given with their shape and element size, that the HBM cannot hold."""
    sizes = {name: aligned(math.prod(shape) * size) for name, (shape, size) in arrays.items()}
    if sum(sizes.values()) > machine.hbm.bytes:
        raise _overflow(machine, sizes)


def _overflow(machine: Machine, sizes: Mapping[str, int]) -> CapacityError:
    largest = max(sizes, key=sizes.__getitem__)
    return CapacityError(
        f"{largest} ({sizes[largest]} bytes) does not fit into HBM: the arrays need {sum(sizes.values())} bytes, and "
        f"{machine.name} has {machine.hbm.bytes}, in parts of {machine.controllers[0].bytes}. "
        "Choose smaller sizes or raise hbm.bytes"
    )


def _layouts(
    program: Program, fastest: dict[str, Layout], names: list[str], touches: Mapping[str, list[SiteAccess]]
) -> Iterator[dict[str, Layout]]:
    """Yields layouts to try until the arrays fit: the fastest, then row-major, then bands for ever more arrays."""
    yield fastest
    yield {}
    for name in names:
        yield (fastest := fastest | {name: _in_bands(program, name, touches[name])})


def _in_bands(program: Program, name: str, touches: list[SiteAccess]) -> Layout:
    """The array's layout in bands over all controllers that takes the fewest bytes behind each."""
    array, count = program.arrays[name], len(program.machine.controllers)
    whole = Layout.whole(array.shape, array.dtype, 0)
    cuttable = [at for at in range(len(whole.shape)) if all(can_be_cut(touch, at) for touch in touches)]
    options = [
        whole.model_copy(
            update={
                "block": (*whole.shape[:at], ceil_quotient(whole.shape[at], count), *whole.shape[at + 1 :]),
                "shares": (Share(first=0, count=count, digit=Digit(dimension=at)),),
            }
        )
        for at in cuttable
    ]
    return min([*options, whole], key=lambda layout: layout.length)


def _places(
    program: Program, names: list[str], layouts: Mapping[str, Layout], lives: Lives
) -> dict[str, tuple[Layout, int]] | None:
    """Gives each array a layout and an offset, or gives None if the HBM is too small for these layouts.

    An array without a layout goes behind the emptiest controller. A temporary reuses the bytes of other temporaries if
    it fits there and is never alive at the same time.
    """
    controllers = program.machine.controllers
    used, places = [0] * len(controllers), {}
    rooms: list[_Room] = []
    for name in sorted(names, key=lambda name: name not in layouts):
        array, life = program.arrays[name], lives.get(name)
        layout = layouts.get(name) or Layout.whole(array.shape, array.dtype, used.index(min(used)))
        size = layout.length * layout.element_bytes
        wanted = set(layout.controllers) if name in layouts else set()
        fitting = (room for room in rooms if wanted <= set(room.controllers) and size <= room.bytes)
        if life and (room := next((room for room in fitting if room.is_free(life)), None)):
            places[name] = layouts.get(name) or Layout.whole(array.shape, array.dtype, room.controllers[0]), room.offset
            room.lives.append(life)
            continue
        places[name] = layout, max(used[at] for at in layout.controllers)
        for at in layout.controllers:
            used[at] = places[name][1] + size
        if life:
            rooms.append(_Room(layout.controllers, places[name][1], size, [life]))
    return places if max(used) <= controllers[0].bytes else None


@dataclass
class _Room:
    """A range of HBM that temporaries share, with the lifetime of each."""

    controllers: list[int]
    offset: int
    bytes: int
    lives: list[tuple[int, int]]

    def is_free(self, life: tuple[int, int]) -> bool:
        return all(last < life[0] or life[1] < first for first, last in self.lives)
