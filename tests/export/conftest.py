import numpy as np
import pytest
from click.testing import CliRunner

from softhier_commands.opt import main

import programs

# With one cluster and row-major arrays, the output stays where the recorded dump has it.
PIPELINE = (
    "tile{sizes=6,10,5},bsp{dataflow=direct},memory-moves,to-mmu,allocate-l1,place-hbm{layout=row-major},synchronize"
)


@pytest.fixture
def export():
    """Runs softhier-opt --export app on one of the tests' programs."""

    def run(function, *arguments, file=programs.__file__, arch="softhier-4x4"):
        flags = [str(file), "-f", function, "--arch", arch, "--export", "app", *arguments]
        return CliRunner().invoke(main, flags, catch_exceptions=False)

    return run


@pytest.fixture
def small_product(export):
    """Exports the program whose run is recorded, and gives its inputs."""
    inputs = {"A": np.arange(30).reshape(6, 5) % 7 - 3, "B": np.arange(50).reshape(5, 10) % 9 - 4}
    np.savez("in.npz", **{name: values.astype(np.float16) for name, values in inputs.items()})
    result = export("matmul_half", "--inputs", "in.npz", "-p", PIPELINE)
    assert result.exit_code == 0, result.stderr
    return inputs
