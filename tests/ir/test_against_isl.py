"""The analyses of dependences may be cautious, but never wrong. isl, which is exact, is their judge."""

import random

import islpy
import pytest

from softhier.ir import COL, ROW, ZERO, Access, Axis, Loop, Read, Statement, sites
from softhier.ir.indices import variable
from softhier.ir.overlap import SiteAccess, overlap_between
from softhier.ir.spans import lie_apart
from softhier.transformations.analysis.dependences import is_independent

T, X = variable("t"), variable("x")


def draw_index(rng, names):
    return sum((rng.choice([0, 0, 1, 1, -1, 2, 5]) * name for name in names), ZERO + rng.choice([0, 0, 1, 7, 30]))


def draw_accesses(rng, names):
    """Two that are often alike, since only those are hard."""
    first = tuple(draw_index(rng, names) for _ in range(2))
    second = tuple(rng.choice([index, index, index + rng.randint(-9, 9), draw_index(rng, names)]) for index in first)
    return Access("A", first), Access("A", second)


def touching(access, axis, owners):
    """From the owners' values, each with its number of values, to the elements."""
    limits = [f"0 <= {name} < {count}" for name, count in owners.items()] + [f"{axis.start} <= x < {axis.stop}"]
    equations = [f"e{at} = {index}" for at, index in enumerate(access.index)]
    return islpy.Map(
        f"{{ [{', '.join(map(str, owners))}] -> [e0, e1] : exists x : {' and '.join(limits + equations)} }}"
    )


def different_owners_meet(first, second):
    pairs = first.apply_range(second.reverse())
    return not pairs.subtract(islpy.Map.identity(pairs.space)).is_empty()


@pytest.mark.parametrize("seed", range(2))
def test_iterations_that_are_called_independent_share_no_written_element(seed):
    rng, proofs = random.Random(seed), 0
    for _ in range(300):
        turns, (written, read) = rng.randint(2, 6), draw_accesses(rng, [T, X])
        axis = Axis(X, rng.choice([ZERO, T]), rng.choice([ZERO + 4, T + 3]))
        loop = Loop(T, ZERO, ZERO + turns, (Statement("", written, Read(read, "float32"), (axis,)),))
        writes, reads = (touching(access, axis, {T: turns}) for access in (written, read))
        if is_independent(loop, "A", {}):
            proofs += 1
            assert not different_owners_meet(writes, writes.union(reads)), loop
        if lie_apart(written, (loop, axis), read, (loop, axis), {}):
            assert writes.range().is_disjoint(reads.range()), loop
    assert proofs > 30


@pytest.mark.parametrize("seed", range(2))
def test_clusters_that_are_said_not_to_overlap_share_no_element(seed):
    rng, proofs = random.Random(seed), 0
    for _ in range(300):
        accesses, axis = draw_accesses(rng, [ROW, COL, X]), Axis(X, ZERO, rng.choice([ZERO + 1, ZERO + 5, 2 - ROW]))
        (site,) = sites([Statement("", accesses[0], Read(accesses[1], "float32"), (axis,), grid=(3, 2))])
        if not overlap_between(*(SiteAccess(site, access) for access in accesses), (ROW, COL)):
            proofs += 1
            assert not different_owners_meet(*(touching(a, axis, {ROW: 3, COL: 2}) for a in accesses)), site
    assert proofs > 30
