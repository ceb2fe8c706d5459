"""The machine's memories and the mesh as DaCe storage types and schedules, and the descriptors that use them."""

import math
from typing import Literal, get_args

import dace
import numpy as np
from dace import data

from softhier.errors import ArgumentError, suggestion
from softhier.ir.blocks import Grid
from softhier.ir.indices import COL, ROW, ZERO, Index, row_major
from softhier.ir.notes import FAILURE
from softhier.ir.values import Access, is_complex, size_of

Purpose = Literal["left", "right", "accumulator"]
PARTS = ("real", "imag")  # of a complex array, as NumPy names them
RESERVED = "reserved"  # in the location of a buffer that keeps its bytes for the whole program
KEPT = (
    "kept"  # in the location of a transient that the host fills or reads: a constant, or the number of a failed check
)
ALIGNMENT = 64  # bytes; SoftHier's preload images need it in HBM

dace.StorageType.register("SoftHier_HBM")
dace.StorageType.register("SoftHier_L1")
dace.ScheduleType.register("SoftHier_Clusters")
HBM = dace.StorageType.SoftHier_HBM
L1 = dace.StorageType.SoftHier_L1
CLUSTERS = dace.ScheduleType.SoftHier_Clusters

# An L1 buffer is indexed by row, column and slot, and then by the position in the slot.
SLOT = 2


def dace_type(dtype: str) -> dace.typeclass:
    return dace.dtype_to_typeclass(np.dtype(dtype).type)


def type_of(descriptor: data.Data) -> str:
    return np.dtype(descriptor.dtype.type).name


def shape_of(descriptor: data.Data) -> tuple[int, ...]:
    return tuple(map(int, descriptor.shape))


def in_l1(descriptor: data.Data) -> bool:
    """Or in another memory that each cluster has, which `memory_of` names."""
    return descriptor.storage == L1


def memory_of(descriptor: data.Data) -> str:
    return descriptor.location.get("memory", "l1") if in_l1(descriptor) else "hbm"


def argument_of(name: str, descriptor: data.Data) -> str | None:
    """The argument or result whose values the array holds. A complex one has two such arrays."""
    return descriptor.location.get(
        "part_of", None if descriptor.transient and KEPT not in descriptor.location else name
    )


def is_interface(name: str, descriptor: data.Data) -> bool:
    """Whether the host needs it in HBM, even if nothing uses it. A complex argument lies there as its two parts."""
    return bool(argument_of(name, descriptor)) and not is_complex(type_of(descriptor))


def is_given(name: str, descriptor: data.Data) -> bool:
    return not (argument_of(name, descriptor) or "__return").startswith(("__return", FAILURE))


def new_control() -> data.Array:
    return data.Array(dace.int64, (1,), transient=True, storage=dace.StorageType.Register)


def is_buffer(descriptor: data.Data) -> bool:
    return in_l1(descriptor) and not isinstance(descriptor, data.Stream)


def new_buffer(mesh: Grid, dtype: str, slot_shape: tuple[int, ...], slots: int = 1) -> data.Array:
    shape = (*mesh, slots, *slot_shape)
    return data.Array(dace_type(dtype), shape, transient=True, storage=L1, lifetime=dace.AllocationLifetime.SDFG)


def new_stream(mesh: Grid, dtype: str, tile_elements: int, has_credits: bool) -> data.Stream:
    """A FIFO of one tile for each cluster to receive from. It takes no L1: tiles land where they are popped."""
    stream = data.Stream(dace_type(dtype), tile_elements, mesh, True, L1, lifetime=dace.AllocationLifetime.SDFG)
    stream.location = {"synchronization": "credits" if has_credits else "barriers"}
    return stream


def has_credits(stream: data.Stream) -> bool:
    return stream.location["synchronization"] == "credits"


def own(buffer: str, position: tuple[Index, ...], slot: Index = ZERO) -> Access:
    """An element of the running cluster's copy of an L1 buffer."""
    return Access(buffer, (ROW, COL, slot, *position))


def stored_shape(descriptor: data.Data) -> tuple[int, ...]:
    """The shape in one memory: for an L1 buffer, one cluster's part."""
    return shape_of(descriptor)[SLOT:] if in_l1(descriptor) else shape_of(descriptor)


def stored_bytes(descriptor: data.Data) -> int:
    return aligned(math.prod(stored_shape(descriptor)) * size_of(type_of(descriptor)))


def aligned(size: int) -> int:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def flat_index(descriptor: data.Data, access: Access) -> Index:
    """The element's distance from the start of its array, if that lies row-major."""
    shape = stored_shape(descriptor)
    return row_major(access.index[-len(shape) :], shape)


def address_of(descriptor: data.Data) -> tuple[int | None, int] | None:
    """The HBM controller (None in L1) and the byte offset, once the array has been given a place."""
    if "offset" not in descriptor.location:
        return None
    controller = None if in_l1(descriptor) else int(descriptor.location["controller"])
    return controller, int(descriptor.location["offset"])


def share_bytes(*buffers: data.Data) -> bool:
    starts = [int(buffer.location.get("offset", 0)) for buffer in buffers]
    end = min(start + stored_bytes(buffer) for start, buffer in zip(starts, buffers, strict=True))
    return max(starts) < end and len(set(map(memory_of, buffers))) == 1


def set_purpose(sdfg: dace.SDFG, buffer: str, purpose: Purpose) -> None:
    """Marks an array or an L1 buffer as the matrix unit's left operand, right operand or accumulator."""
    if buffer not in sdfg.arrays:
        raise ArgumentError(f"the SDFG has no array {buffer}; {suggestion(buffer, sdfg.arrays)}")
    if purpose not in get_args(Purpose):
        raise ArgumentError(f"there is no purpose {purpose}; {suggestion(purpose, get_args(Purpose))}")
    sdfg.arrays[buffer].location["purpose"] = purpose
