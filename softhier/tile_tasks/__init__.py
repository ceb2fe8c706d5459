"""Kernels written by hand, as graphs of asynchronous tasks over tiles. They become the SDFGs that the steps make."""

from softhier.tile_tasks.handles import Tasks, join
from softhier.tile_tasks.kernels import TileKernel, kernel
from softhier.tile_tasks.structure import clusters, loop, machine, reserve, when
from softhier.tile_tasks.verbs import (
    accumulate,
    barrier,
    compute,
    load,
    matmul,
    move,
    multicast,
    receive,
    send,
    store,
)

__all__ = [
    "Tasks",
    "TileKernel",
    "accumulate",
    "barrier",
    "clusters",
    "compute",
    "join",
    "kernel",
    "load",
    "loop",
    "machine",
    "matmul",
    "move",
    "multicast",
    "receive",
    "reserve",
    "send",
    "store",
    "when",
]
