"""Times the steps for programs of growing size, beside another checkout of softhier.

    git worktree add ../released 582f627
    python benchmarks/compile_time.py --against ../released --npbench NPBENCH_CHECKOUT

Both checkouts get the same graphs, which DaCe's own parser makes where it can. A time is the CPU time of
`softhier.compile` in a fresh process, from the loaded graph to the C text.
"""

import argparse
import importlib
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dace

import softhier

ROOT = Path(__file__).parents[1]
Case = tuple[str, dace.SDFG, dict[str, int]]  # a title, a graph and its sizes
_TIMING = """
import json, sys, time, dace, softhier
sdfg = dace.SDFG.from_file(sys.argv[1])
start = time.process_time()
code = softhier.compile(sdfg, sizes=json.loads(sys.argv[2])).code
print(time.process_time() - start)
"""


def dense_layers(folder: Path, rows: int, widths: list[int]) -> dace.SDFG:
    """`relu(x @ w + b)`, written out for each pair of widths. With thousands of rows, neighbours fuse."""
    shapes = list(enumerate(itertools.pairwise(widths)))
    weights = "".join(f", w{at}: dace.float32[{k}, {n}], b{at}: dace.float32[{n}]" for at, (k, n) in shapes)
    lines = [f"    x{at + 1} = np.maximum(x{at} @ w{at} + b{at}, 0)\n" for at, _ in shapes]
    path = folder / f"layers_{rows}_{len(widths)}_{widths[-1]}.py"
    path.write_text(
        f"import dace\nimport numpy as np\n@dace.program\ndef layers(x0: dace.float32[{rows}, {widths[0]}]{weights}):\n"
        f"{''.join(lines)}    return x{len(shapes)}\n"
    )
    return runpy.run_path(str(path), run_name="dense")["layers"].to_sdfg()


def cases(folder: Path, npbench: Path | None) -> Iterator[Case]:
    encoder = runpy.run_path(str(ROOT / "samples/encoder.py"), run_name="sample")
    yield "encoder", softhier.to_sdfg(encoder["encoder"]), encoder["SIZES"]
    if npbench:
        sys.path.insert(0, str(npbench))
        module = importlib.import_module("npbench.benchmarks.stockham_fft.stockham_fft_dace")
        yield "stockham_fft", module.stockham_fft.to_sdfg(), {"R": 2, "K": 15}
    for count in (4, 64):
        yield f"{count} equal layers", dense_layers(folder, 256, [256] * (count + 1)), {}
    for rows, remark in ((256, ""), (4096, " that fuse")):
        for count in (16, 64):
            widths = [64 + 16 * (7 * at % 23) + at // 23 * 8 for at in range(count + 1)]
            yield f"{count} different layers{remark}", dense_layers(folder, rows, widths), {}


def seconds(checkout: Path, graph: Path, sizes: dict[str, int], limit: float) -> float | None:
    """None if it takes longer than the limit."""
    command = [sys.executable, "-c", _TIMING, str(graph), json.dumps(sizes)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    try:
        return float(subprocess.check_output(command, cwd=graph.parent, env=environment, timeout=limit))
    except subprocess.TimeoutExpired:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, help="another checkout")
    parser.add_argument("--npbench", type=Path, help="a checkout of NPBench, for stockham_fft")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one program")
    options = parser.parse_args()
    print("| Program | Seconds | The other checkout | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        graph = Path(name, "graph.sdfgz")
        for title, sdfg, sizes in cases(Path(name), options.npbench):
            sdfg.save(str(graph), compress=True)
            own = seconds(ROOT, graph, sizes, options.limit)
            other = seconds(options.against, graph, sizes, options.limit) if options.against else 0
            texts = [f"over {options.limit:.0f}" if taken is None else f"{taken:.1f}" for taken in (own, other)]
            ratio = f"{other / own:.1f}" if own and other else ""
            print(f"| {title} | {texts[0]} | {texts[1] if options.against else ''} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
