import random

import dace
import numpy as np
import pytest

from softhier import SoftHierError
from softhier.ir.layout import Digit, Layout, Share
from softhier.sdfg.reading import read_program
from softhier.transformations import PlaceHbm

import programs
from helpers import after, compile_and_run, machine, reloaded, simulate
from programs import M, N

MAPPED = "tile,bsp,memory-moves,to-mmu,to-vector,double-buffer,allocate-l1"


def random_layout(rng, shape, element_bytes):
    block = tuple(rng.randint(1, length) for length in shape)

    def share(first):
        dimension = rng.randrange(len(shape))
        digit, skew = Digit(dimension=dimension, run=rng.randint(1, 3)), Digit(dimension=(dimension + 1) % len(shape))
        return Share(first=first, count=rng.randint(1, 4), digit=digit, skew=skew, skew_step=rng.randrange(3))

    shift, turns = tuple(map(rng.randrange, block)), (Digit(dimension=0), Digit(dimension=1, run=rng.randint(1, 2)))
    return Layout(
        shape=shape, element_bytes=element_bytes, block=block, shift=shift, shares=(share(0), share(4)), turns=turns
    )


@pytest.mark.parametrize("seed", range(40))
def test_a_layout_stores_each_block_once(seed):
    rng = random.Random(seed)
    layout = random_layout(rng, (rng.randint(1, 9), rng.randint(1, 30), rng.randint(1, 30)), 2)
    blocks = list(np.indices(layout.counts).reshape(3, -1))
    controllers, starts = layout.controllers_of(blocks), layout.starts_of(blocks)
    assert len(set(zip(controllers, starts, strict=True))) == np.prod(layout.counts)
    assert set(controllers) <= set(layout.controllers)
    assert starts.max() + layout.pitch <= layout.length


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("program", "third"), [(programs.matmul, "K"), (programs.jacobi, "T")])
def test_transfers_follow_any_layout(program, third, seed):
    rng = random.Random(seed)
    sdfg = after(
        f"{MAPPED},place-hbm,synchronize", program, machine(hbm__channels_per_controller=1), M=37, N=29, **{third: 9}
    )
    for number, array in enumerate(array for array in sdfg.arrays.values() if not array.transient):
        layout = random_layout(rng, tuple(map(int, array.shape)), 4)
        array.location |= {"layout": layout.model_dump_json(), "offset": str(number << 20)}
    assert len(simulate(program, reloaded(sdfg)).layouts) >= 2


def test_blocks_behind_all_channels_beat_one_channel_for_each_array():
    spread, plain = (
        simulate(
            programs.matmul_half,
            after(f"{MAPPED},{step},synchronize", programs.matmul_half, "softhier-noc512", M=512, N=512, K=512),
        )
        for step in ("place-hbm", "place-hbm{layout=row-major}")
    )
    assert (sorted(spread.layouts), plain.layouts) == (["A", "B", "C"], {})
    assert "C in HBM" in str(spread)
    assert 2 * spread.cycles < plain.cycles


@dace.program
def doubled(x: dace.float32[M, N]):
    x[:] = 2 * x


def test_an_array_can_be_larger_than_one_controllers_part():
    arch = machine(hbm__channels_per_controller=1, hbm__bytes=8 * 4096)
    assert "8 controllers" in compile_and_run(doubled, arch, M=79, N=100).layouts["x"]


def test_a_graph_that_is_not_mapped_yet_stays_row_major():
    sdfg = after("", programs.matmul, "softhier-noc512", M=512, N=512, K=512)
    assert PlaceHbm().apply_pass(sdfg, {}) == 3
    assert not any(array.layout for array in read_program(sdfg).arrays.values())
    with pytest.raises(SoftHierError, match="can only be row-major"):
        PlaceHbm(layout="tiled").apply_pass(sdfg, {})
