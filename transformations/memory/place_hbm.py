import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from dace.properties import Property

from softhier.arch import Machine
from softhier.errors import ArgumentError, CapacityError
from softhier.ir.affine import ceil_quotient
from softhier.ir.arrays import Buffer
from softhier.ir.blocks import Statement
from softhier.ir.layout import Digit, Layout, Share, aligned
from softhier.ir.overlap import Touch
from softhier.ir.program import Program
from softhier.ir.walking import sites
from softhier.transformations.memory.spreading import Spreading, can_be_cut
from softhier.transformations.step import Step


class PlaceHbm(Step):
    """Gives each array a layout and an offset in HBM, so that the channels and the links share the traffic evenly.

    Before, and after on a machine with a controller on the west edge and one on the south edge::

        A, B, C                                 A at west + 0, B at south + 0,
                                                C at 524288, its tiles behind the two in turn

    An array stays row-major behind one controller unless blocks make its transfers faster, or it is too large.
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
        touches: dict[str, list[Touch]] = defaultdict(list)
        for site in sites(program.body):
            for access in site.leaf.accesses if isinstance(site.leaf, Statement) else []:
                touches[access.data].append(Touch(site, access))
        arrays = {
            n: a for n, a in program.arrays.items() if not isinstance(a, Buffer) and (n in touches or a.is_interface)
        }
        # Only the DMA can follow a layout, so it must be known that nothing else will use the array.
        is_final = all(touch.site.leaf.unit == "dma" for name in arrays for touch in touches[name])  # type: ignore[union-attr]
        fastest = Spreading(program, touches).layouts(self.layout is None) if is_final else {}
        names = sorted(arrays, key=lambda name: -arrays[name].stored_bytes)
        bands = {name: _in_bands(program, name, touches[name]) for name in names if is_final}
        attempts = [
            fastest | {name: bands[name] for name in names[:count] if name in bands} for count in range(len(names) + 1)
        ]
        places = next(
            filter(None, (_places(program, names, layouts) for layouts in [attempts[0], {}, *attempts[1:]])), None
        )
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


def _in_bands(program: Program, name: str, touches: list[Touch]) -> Layout:
    """The layout that takes the least from any one controller."""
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


def _places(program: Program, names: list[str], layouts: Mapping[str, Layout]) -> dict[str, tuple[Layout, int]] | None:
    """An array without a layout goes behind the emptiest controller. None if HBM is too small for these layouts."""
    controllers = program.machine.controllers
    used, places = [0] * len(controllers), {}
    for name in sorted(names, key=lambda name: name not in layouts):
        layout = layouts.get(name) or Layout.whole(
            program.arrays[name].shape, program.arrays[name].dtype, used.index(min(used))
        )
        places[name] = layout, max(used[at] for at in layout.controllers)
        for at in layout.controllers:
            used[at] = places[name][1] + layout.length * layout.element_bytes
    return places if max(used) <= controllers[0].bytes else None
