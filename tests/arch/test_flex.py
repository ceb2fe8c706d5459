from pathlib import Path

import pytest

from softhier import SoftHierError, load_machine
from softhier.arch.flex import attributes_of, print_attributes, read_attributes

PATH = Path("flex_cluster_arch.py")


def saved(preset="softhier-4x4", more="", **changes):
    PATH.write_text(print_attributes(attributes_of(load_machine(preset)) | changes) + more)
    return PATH


@pytest.mark.parametrize("preset", ["softhier-4x4", "softhier-noc512", "softhier-noc1024", "softhier-32x32"])
def test_a_preset_survives_softhiers_own_format(preset):
    free = {"name": True, "description": True, "flex": True, "hbm": {"bytes"}, "noc": {"reduction"}}
    found, wanted = (load_machine(arch).model_dump(exclude=free) for arch in (saved(preset), preset))
    if wanted["vector"]:  # As with the network's, the file does not say whether the units' reductions are used.
        wanted["vector"]["float_operations"] = [
            name for name in wanted["vector"]["float_operations"] if name != "reduce"
        ]
    assert found == wanted


@pytest.mark.parametrize(("preset", "space"), [("softhier-4x4", 0xC000_0000), ("softhier-noc512", 0x400_0000)])
def test_a_preset_has_the_address_map_that_was_measured(preset, space):
    assert attributes_of(load_machine(preset))["hbm_node_addr_space"] == space


def test_a_users_attributes_come_back_as_they_were():
    given = read_attributes(saved(num_cluster_x=8, num_cluster_y=8, hbm_chan_placement=[8, 0, 0, 0], tech_node="7nm"))
    machine = load_machine(PATH)
    assert (machine.mesh.shape, len(machine.controllers)) == ((8, 8), 2)
    assert attributes_of(machine) == given
    assert attributes_of(load_machine(machine, {"l1.bytes": 65536})) == given | {"cluster_tcdm_size": 65536}


def test_the_file_is_not_run():
    load_machine(saved(more="open('ran', 'w')\n"))
    with pytest.raises(SoftHierError, match=r"flex_cluster_arch.py:\d+: softhier does not run this file"):
        load_machine(saved(more="        self.x = open('ran', 'w')\n"))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hbm_chan_placement": [0, 0, 0, 0]}, "has no channel"),
        ({"hbm_chan_placement": [4, 0, 0, 8]}, "equally many channels"),
        ({"num_cluster_x": "4"}, "num_cluster_x must be a positive integer"),
    ],
)
def test_a_wrong_attribute_is_named(changes, message):
    with pytest.raises(SoftHierError, match=message):
        load_machine(saved(**changes))
