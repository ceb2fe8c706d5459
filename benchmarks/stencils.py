"""Prints the sample stencils' cycles beside their bound and without streams, their weak scaling, and time blocking."""

import itertools
import math

from common import print_head, print_row, sample, timed

import softhier
from softhier.ir.values import size_of
from softhier.ir.walking import sites
from softhier.kernel.compiling import converted
from softhier.pipeline import default_pipeline
from softhier.transformations import Canonicalize
from softhier.transformations.subgraphs.stencil_matching import time_loop
from softhier.vector.jobs import instructions_along
from softhier.vector.lanes import Abilities

# One cluster's block, and the boundary around all blocks. The mesh shares out the first two sizes.
BLOCKS = {
    "jacobi": ({"M": 128, "N": 128}, 2),
    "heat3d": ({"L": 16, "M": 16, "N": 128}, 2),
    "fdtd": ({"M": 128, "N": 128}, 0),
    "hdiff": ({"M": 96, "N": 96}, 4),
}
MESHES = (2, 4, 8, 16, 32)


def measured(name: str, dataflow: str | None = None, changes: dict | None = None, **sizes: int) -> softhier.Report:
    sdfg, all_sizes = sample(name, **sizes)
    machine = softhier.load_machine("generic-4x4", changes)
    return timed(sdfg, machine, all_sizes, default_pipeline(dataflow))


def vector_bound(name: str) -> int:
    """If every stage kept the busier of the units' two pipes full: the one for L1, or the one for operations."""
    sdfg, sizes = sample(name)
    program = converted(sdfg, softhier.load_machine(), sizes, [Canonicalize()]).program
    stencil, machine, moved = time_loop(program, program.body[-1], {}), program.machine, 0
    for statement in (site.leaf for site in sites(stencil.blocks) if site.leaf.axes):
        steps = instructions_along(statement, statement.variables[-1], False, Abilities.of(machine))
        reads = sum(step.name == "load" for step in steps)
        operations = sum(step.name not in ("load", "store", "fill") for step in steps)
        points = math.prod(int(axis.extent) for axis in statement.axes)
        moved += points * max(1 + reads, operations) * size_of(statement.value.dtype)
    return moved * stencil.iterations // (machine.mesh.clusters * machine.vector.units * machine.vector.bytes_per_cycle)


def cycles_per_step(name: str, side: int) -> float:
    block, boundary = BLOCKS[name]
    sizes = {key: size * (side if at < 2 else 1) + boundary for at, (key, size) in enumerate(block.items())}
    short, long = (
        measured(name, None, {"mesh.x": side, "mesh.y": side}, T=steps, **sizes).cycles for steps in (20, 220)
    )
    return (long - short) / 200


def main() -> None:
    print_head("Sample", "Sizes", "Cycles", "Vector bound", "Of the bound", "`overlapped`", "`direct`")
    for name in BLOCKS:
        cycles, bound = measured(name).cycles, vector_bound(name)
        sizes = ", ".join(f"{key}={size}" for key, size in sample(name)[1].items())
        others = (measured(name, dataflow).cycles for dataflow in ("overlapped", "direct"))
        print_row(name, sizes, cycles, bound, f"{bound / cycles:.0%}", *others)
    print()
    print_head("Sample", "Block", "Cycles per step on 2x2", *(f"{side}x{side}" for side in MESHES[1:]))
    for name, (block, _) in BLOCKS.items():
        first, *others = (cycles_per_step(name, side) for side in MESHES)
        print_row(name, "x".join(map(str, block.values())), round(first), *(f"{first / each:.1%}" for each in others))
    print()
    print_head("Bytes per cycle of an HBM channel", "Dataflow", "Time depth", "Cycles", "HBM traffic (MB)")
    for width, dataflow in itertools.product((64, 16, 4), ("halo", "overlapped", "direct")):
        report = measured("jacobi", dataflow, {"hbm.channel_bytes_per_cycle": width}, M=4096, N=4096, T=8)
        traffic = report.hbm_read_bytes + report.hbm_write_bytes
        print_row(width, dataflow, report.kernels[0].time_depth, report.cycles, round(traffic / 1e6))


if __name__ == "__main__":
    main()
