import math
from collections import Counter
from collections.abc import Mapping, Sequence

from softhier.arch import Machine
from softhier.errors import CapacityError
from softhier.ir.blocks import Statement, inside, sites
from softhier.ir.program import Program
from softhier.ir.storage import HBM, aligned, in_l1, stored_bytes
from softhier.transformations.step import Step


class PlaceHbm(Step):
    """Gives each array a controller and an offset in HBM, so that the channels share the traffic evenly.

    Before, and after on a machine with a controller on the west edge and one on the south edge::

        A, B, C                                 A at west + 0, B at south + 0, C at west + 1048576

    An array lies row-major behind one controller, which interleaves it over its channels.
    """

    name = "place-hbm"

    def transform(self, program: Program) -> int:
        traffic = _traffic(program)
        names = [
            name
            for name, array in program.arrays.items()
            if not in_l1(array) and (name in traffic or not array.transient)
        ]
        sizes = {name: stored_bytes(program.arrays[name]) for name in names}
        by_traffic = sorted(names, key=lambda name: -traffic[name])
        try:
            places = _places(program.machine, {name: sizes[name] for name in by_traffic}, traffic)
        except CapacityError:
            places = _tightest_places(program.machine, sizes)
        for name, (controller, offset) in places.items():
            program.arrays[name].storage = HBM
            program.arrays[name].location |= {"controller": str(controller), "offset": str(offset)}
        return len(places)


def check_arguments_fit(machine: Machine, arrays: Mapping[str, tuple[Sequence[int], int]]) -> None:
    """Refuses arrays, given with their shape and element size, that the HBM cannot hold."""
    _tightest_places(machine, {name: aligned(math.prod(shape) * size) for name, (shape, size) in arrays.items()})


def _tightest_places(machine: Machine, sizes: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    return _places(machine, dict(sorted(sizes.items(), key=lambda item: -item[1])), sizes)


def _places(machine: Machine, sizes: Mapping[str, int], load: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    """Each array in turn goes to the least loaded controller that has room."""
    controllers = machine.controllers
    used, loads, places = [0] * len(controllers), [0] * len(controllers), {}
    for name, size in sizes.items():
        roomy = [index for index, controller in enumerate(controllers) if used[index] + size <= controller.bytes]
        if not roomy:
            raise CapacityError(
                f"{name} ({size} bytes) does not fit into HBM: the arrays need {sum(sizes.values())} bytes, and "
                f"{machine.name} has {machine.hbm.bytes}, of which one array can take {controllers[0].bytes}. "
                "Choose smaller sizes or raise hbm.bytes"
            )
        chosen = min(roomy, key=loads.__getitem__)
        places[name] = chosen, used[chosen]
        used[chosen] += size
        loads[chosen] += load[name]
    return places


def _traffic(program: Program) -> Counter[str]:
    """An upper bound on the bytes that go to and from each array."""
    traffic: Counter[str] = Counter()
    for site in sites(program.body):
        if isinstance(site.leaf, Statement):
            elements = math.prod(high - low + 1 for low, high in inside(site.ranges, *site.leaf.axes).values())
            for access in site.leaf.accesses:
                traffic[access.data] += elements * program.arrays[access.data].dtype.bytes
    return traffic
