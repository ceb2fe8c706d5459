"""Compiles the simulator once, and each kernel once, for the host."""

import functools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from softhier.errors import ToolchainError
from softhier.sim.metering import metered
from softhier.toolchain import cached, find_compiler

RUNTIME = Path(__file__).parents[1] / "runtime"
_SIMULATOR = RUNTIME / "simulator"
_INCLUDES = ["-iquote", str(RUNTIME), "-iquote", str(_SIMULATOR)]
_KERNEL_FLAGS = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror"]
_SIMULATOR_FLAGS = ["-std=gnu11", "-O3", "-fno-math-errno", "-fno-strict-aliasing"]


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolchainError(f"{command[0]} failed:\n{done.stderr.strip()[-2000:]}")


@functools.cache
def _native_flags(*compiler: str) -> list[str]:
    probe = subprocess.run([*compiler, "-march=native", "-E", "-x", "c", "-"], input="", capture_output=True, text=True)
    return [] if probe.returncode else ["-march=native"]


def _simulator_objects(compiler: list[str]) -> Path:
    sources = sorted(RUNTIME.rglob("*.[ch]"))

    def build(folder: Path) -> None:
        def compile_one(path: Path) -> None:
            fusing = "fast" if path.name == "products.c" else "off"  # Only the MMU fuses multiplying and adding.
            flags = [*_SIMULATOR_FLAGS, *_native_flags(*compiler), f"-ffp-contract={fusing}", *_INCLUDES]
            _run([*compiler, *flags, "-c", str(path)], folder)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_one, _SIMULATOR.glob("*.c")))

    return cached("simulator", [*compiler, *_SIMULATOR_FLAGS, *(path.read_text() for path in sources)], build)


def build_simulator(code: str) -> Path:
    """The executable that simulates this kernel."""
    compiler = find_compiler("C")
    objects, code = _simulator_objects(compiler), metered(code)

    def build(folder: Path) -> None:
        (folder / "kernel.c").write_text(code)
        files = [str(path) for path in sorted(objects.glob("*.o"))]
        _run([*compiler, *_KERNEL_FLAGS, *_INCLUDES, "kernel.c", *files, "-lm", "-o", "simulator"], folder)

    return cached("kernels", [objects.name, *_KERNEL_FLAGS, code], build) / "simulator"
