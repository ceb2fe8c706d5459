"""Compiles the simulator once, and each kernel once, for the host."""

from pathlib import Path

from softhier.cache import cached
from softhier.processes import scratch
from softhier.sim.metering import metered
from softhier.toolchain import Compiler, find_compiler

RUNTIME = Path(__file__).parents[1] / "runtime"
_SIMULATOR = RUNTIME / "simulator"
_INCLUDES = ["-iquote", str(RUNTIME), "-iquote", str(_SIMULATOR)]
_KERNEL_FLAGS = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
_SIMULATOR_FLAGS = ["-std=gnu11", "-O3", "-fno-math-errno", "-fno-strict-aliasing"]


def _simulator_object(compiler: Compiler) -> bytes:
    def command(source: Path) -> list[str]:
        fusing = "fast" if source.name == "products.c" else "off"  # Only the MMU fuses multiplying and adding.
        flags = [*_SIMULATOR_FLAGS, *compiler.native_flags, f"-ffp-contract={fusing}", *_INCLUDES]
        return [*compiler.command, *flags, "-c", str(source)]

    sources = sorted(_SIMULATOR.glob("*.c"))
    with scratch() as work:
        work.run(map(command, sources))
        work.run([[*compiler.command, "-r", "-nostdlib", *(f"{source.stem}.o" for source in sources), "-o", "all.o"]])
        return (work.folder / "all.o").read_bytes()


def build_simulator(code: str) -> bytes:
    """The executable that simulates this kernel."""
    compiler, code = find_compiler("C"), metered(code)
    simulator = [compiler.identity, *_SIMULATOR_FLAGS, *(path.read_text() for path in sorted(RUNTIME.rglob("*.[ch]")))]

    def build() -> bytes:
        linked = cached(simulator, lambda: _simulator_object(compiler))
        with scratch() as work:
            (work.folder / "kernel.c").write_text(code, "utf-8")
            (work.folder / "simulator.o").write_bytes(linked)
            work.run([[*compiler.command, *_KERNEL_FLAGS, *_INCLUDES, "kernel.c", "simulator.o", "-lm", "-o", "both"]])
            return (work.folder / "both").read_bytes()

    return cached([*simulator, *_KERNEL_FLAGS, code], build)
