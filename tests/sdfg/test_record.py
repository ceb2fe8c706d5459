import pytest

from softhier import SoftHierError
from softhier.sdfg.record import target_of
from softhier.transformations import Bind, Tile

import programs
from helpers import after, machine, original, reloaded


def test_the_machine_and_the_sizes_are_saved_with_the_graph():
    target = target_of(reloaded(after("", programs.axpy, machine(mesh__x=7), N=50)))
    assert (target.machine, target.sizes) == (machine(mesh__x=7), {"N": 50})


def test_a_later_format_is_refused():
    sdfg = after("", programs.axpy, N=50)
    sdfg.global_code["softhier"].code = sdfg.global_code["softhier"].code.replace('"format":2', '"format":3', 1)
    with pytest.raises(SoftHierError, match="format 3"):
        target_of(sdfg)


def test_steps_ask_for_bind_first():
    with pytest.raises(SoftHierError, match="apply Bind"):
        Tile().apply_pass(original(programs.axpy), {})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sizes": {"N": 51}}, "bound to N=50"), ({"arch": "softhier-4x4"}, "bound to another machine")],
)
def test_a_bound_graph_cannot_be_bound_otherwise(options, message):
    with pytest.raises(SoftHierError, match=message):
        Bind(**options).apply_pass(after("", programs.axpy, N=50), {})
