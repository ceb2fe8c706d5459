"""For each sample: what the simulated chip did, and where the host's time goes with warm caches.

Usage: python benchmarks/samples.py
"""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from common import SAMPLES, print_head, print_row

from softhier.arch import load_machine
from softhier.arguments import Signature
from softhier.cli.loading import load_program
from softhier.execution import Executable
from softhier.kernel.compiling import converted
from softhier.kernel.verifying import Verifier
from softhier.pipeline import default_pipeline

PROGRAMS = sorted(path for path in SAMPLES.glob("*.py") if "@dace.program" in path.read_text())
COMMAND = str(Path(sys.executable).with_name("softhier-opt"))
REPEATS = 3


def median_seconds(command: list[str]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def phases(sample: Path) -> dict[str, float]:
    seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with timed("parse"):
        loaded = load_program(sample, None)
        sizes = loaded.sizes
        original = loaded.program.original(load_machine(), sizes)
    with timed("transform"):
        result = converted(original, load_machine(), sizes, default_pipeline())
        sdfg = result.sdfg
    with timed("emit"):
        executable = Executable(result)
    inputs = Signature(original).made_up({}, sizes)
    with timed("simulate"):
        executable.run(inputs)
    with timed("verify"):
        Verifier(loaded.program, original, sdfg, sizes).compare(sdfg)
    return seconds


def print_table(rows: list[dict[str, str]]) -> None:
    print_head(*rows[0])
    for row in rows:
        print_row(*row.values())
    print()


def main() -> None:
    chip, host = [], []
    start_up = median_seconds([sys.executable, "-c", "import softhier"])
    for sample in PROGRAMS:
        report = json.loads(subprocess.run([COMMAND, sample, "--json"], check=True, capture_output=True).stdout)
        counts = {name: f"{report[name]:,}" for name in ("cycles", "hbm_read_bytes", "hbm_write_bytes", "stream_bytes")}
        chip.append({"sample": sample.name, **counts, "mmu_utilization": f"{report['mmu_utilization']:.1%}"})
        seconds = {"whole command": median_seconds([COMMAND, str(sample)]), "import": start_up, **phases(sample)}
        host.append({"sample": sample.name} | {name: f"{value:.2f}" for name, value in seconds.items()})
    print_table(chip)
    print_table(host)


if __name__ == "__main__":
    main()
