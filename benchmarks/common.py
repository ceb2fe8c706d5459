"""What the benchmarks share: their programs, a timed run, and Markdown tables."""

from collections.abc import Sequence
from pathlib import Path

import dace

import softhier
from softhier.cli.loading import load_program
from softhier.execution import Executable
from softhier.kernel.compiling import converted
from softhier.transformations import Step

SAMPLES = Path(__file__).parents[1] / "samples"


def sample(name: str, **changed_sizes: int) -> tuple[dace.SDFG, dict[str, int]]:
    """The graph that softhier-opt would compile, and its sizes."""
    loaded = load_program(SAMPLES / f"{name}.py", None)
    sizes = loaded.sizes | changed_sizes
    return loaded.program.original(softhier.load_machine(), sizes), sizes


def product(dtype: str, m: int, n: int, k: int) -> dace.SDFG:
    left, right, result = (getattr(dace, dtype)[shape] for shape in ((m, k), (k, n), (m, n)))

    @dace.program
    def gemm(A: left, B: right, C: result):
        C[:] = A @ B

    return gemm.to_sdfg()


def timed(sdfg: dace.SDFG, machine: softhier.Machine, sizes: dict[str, int], steps: Sequence[Step]) -> softhier.Report:
    """Of a run without arithmetic."""
    return Executable(converted(sdfg, machine, sizes, steps)).run(None)[1]


def mapping(report: softhier.Report) -> str:
    return f"{report.kernels[0].dataflow}, {'x'.join(map(str, report.kernels[0].tile))}"


def print_row(*cells: object) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else str(cell or "") for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
