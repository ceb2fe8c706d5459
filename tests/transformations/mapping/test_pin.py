import pytest

from softhier import SoftHierError

import layers
import programs
from helpers import after, assert_works, machine, reloaded, run, simulate

SIZES = {"M": 70, "N": 90, "K": 40}


def test_a_pin_is_saved_with_the_graph_and_followed():
    pin = "pin{kernel=compute_C dataflow=summa grid=1,1,2,8 tile=8,4,16}"
    sdfg = after(pin, programs.matmul, **SIZES)
    assert_works(programs.matmul, sdfg)
    (kernel,) = run(programs.matmul, reloaded(sdfg)).kernels
    assert (kernel.dataflow, kernel.tile) == ("summa", (8, 4, 16))


def test_the_stationary_factor_is_read_once():
    def read(stationary):
        pin = f"pin{{kernel=compute_C dataflow=direct grid=1,1,1,1 variant=1 tile=10,30,40 stationary={stationary}}}"
        steps = f"{pin},tile,bsp,memory-moves,allocate-l1,place-hbm,synchronize"
        sdfg = after(steps, programs.matmul, machine(mesh__x=1, mesh__y=1), **SIZES)
        return simulate(programs.matmul, sdfg).hbm_read_bytes

    assert (read("left"), read("right")) == (4 * 40 * (70 + 7 * 90), 4 * 40 * (3 * 70 + 90))


@pytest.mark.thorough
def test_each_kernel_can_have_its_own():
    first, second = (
        found.name for found in run(layers.mlp, after("tile,bsp", layers.mlp, **SIZES)).kernels if found.unit == "mmu"
    )
    pins = f"pin{{kernel={first} dataflow=cannon}},pin{{kernel={second} dataflow=systolic}},tile,bsp"
    kernels = run(layers.mlp, after(pins, layers.mlp, **SIZES)).kernels
    assert [found.dataflow for found in kernels if found.unit == "mmu"] == ["cannon", "systolic"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("kernel=compute_c", "did you mean compute_C"),
        ("kernel=compute_C grid=4,4", "needs a dataflow"),
        ("kernel=compute_C tile=4,4", "has 2 sizes, but it has 3 axes"),
        ("kernel=compute_C tile=0,4,4", "must be positive"),
        ("kernel=compute_C dataflow=cannon grid=2,8", "cannon has only the grid 4,4"),
        ("kernel=compute_C dataflow=cannon variant=2", "no variant 2"),
        ("kernel=compute_C dataflow=halo", "suits no kernel"),
        ("kernel=compute_C dataflow=summa stationary=up", "left or right"),
        ("kernel=compute_C time_depth=2", "time depth 2"),
    ],
)
def test_a_pin_that_cannot_be_followed_is_an_error(options, message):
    with pytest.raises(SoftHierError, match=message):
        after(f"pin{{{options}}},tile,bsp", programs.matmul, **SIZES)
