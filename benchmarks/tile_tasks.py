"""Prints the cycles of the hand-written SUMMA beside those of the compiler's with the same tiles."""

import runpy
import time

from common import SAMPLES, print_head, print_row, product

import softhier
from softhier.execution import Executable

SUMMA = runpy.run_path(str(SAMPLES / "summa_tasks.py"))["summa"]
CASES = [
    ("softhier-4x4", 256, 256, 256, 128),
    ("softhier-4x4", 512, 512, 512, 128),
    ("softhier-4x4", 1024, 1024, 1024, 96),
    ("softhier-4x4", 1000, 700, 3000, 128),
    ("softhier-4x4", 64, 2048, 2048, 128),
    ("softhier-noc512", 1024, 1024, 1024, 256),
    ("softhier-32x32", 4096, 4096, 4096, 256),
]

if __name__ == "__main__":
    print_head("Machine", "M x N x K", "Tile", "Compiler's", "By hand", "Slower by", "Checking and building (s)")
    for arch, m, n, k, depth in CASES:
        machine, start = softhier.load_machine(arch), time.perf_counter()
        graph = SUMMA.to_sdfg(machine, {"M": m, "N": n, "K": k, "DEPTH": depth})
        seconds, tile = time.perf_counter() - start, (-(-m // machine.mesh.y), -(-n // machine.mesh.x), depth)
        kernels = (
            softhier.compile(product("float16", m, n, k), arch, dataflow="summa", tile=tile),
            softhier.compile(graph),
        )
        theirs, ours = (Executable(kernel.sdfg).run(None)[1].cycles for kernel in kernels)
        shapes = f"{m} x {n} x {k}", "x".join(map(str, tile))
        print_row(arch, *shapes, theirs, ours, f"{ours / theirs - 1:.1%}", f"{seconds:.1f}")
