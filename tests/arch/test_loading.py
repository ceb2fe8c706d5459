import pytest

from softhier import SoftHierError, load_machine
from softhier.arch import preset_names

from helpers import machine


def test_the_presets_differ_in_what_their_units_take():
    generic, real = (load_machine(name).model_dump() for name in ("generic-4x4", "softhier-4x4"))
    assert {key for key in generic if generic[key] != real[key]} == {"name", "mmu", "transposer", "vector", "noc"}
    assert "float32" in generic["mmu"]["formats"]
    assert "float32" not in real["mmu"]["formats"]


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_named_after_its_file(name):
    assert load_machine(name).name == name


def test_a_file_extends_another_relative_to_itself(tmp_path):
    (tmp_path / "machines").mkdir()
    (tmp_path / "machines/wide.toml").write_text('extends = "generic-4x4"\n[mesh]\nx = 8\n')
    (tmp_path / "machines/mine.toml").write_bytes(b'\xef\xbb\xbfextends = "wide.toml"\r\nl1.bytes = 65536\r\n')
    loaded = load_machine("machines/mine.toml", {"mesh.y": 2})
    assert (loaded.name, loaded.mesh.shape, loaded.l1.bytes, loaded.l1.bytes_per_cycle) == ("mine", (2, 8), 65536, 512)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"l1.byts": 1}, "unknown key l1.byts; did you mean l1.bytes?"),
        ({"msh.x": 1}, "unknown key msh.x; did you mean mesh.x?"),
        ({"mesh.x": 0}, "mesh.x should be greater than 0, not 0"),
        ({"mesh.x": True}, "mesh.x should be a valid integer"),
        ({"noc.flow_control": "no"}, "noc.flow_control should be a valid boolean"),
        ({"l1.bytes": 100}, "must exceed reserved_bytes"),
        ({"hbm.channels.west": 3}, "multiple of channels_per_controller"),
        ({"vector.memory": "l2"}, "vector.memory names the memory l2"),
        ({"buffers.l0": {"bytes": 64, "bytes_per_cycle": 8}}, "neither from hbm to l0 nor back"),
    ],
)
def test_a_wrong_key_or_value_is_named(changes, message):
    with pytest.raises(SoftHierError) as refusal:
        load_machine(changes=changes)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mesh", "cannot be read as TOML"),
        ("format = 2", "has format 2"),
        ('extends = "m.toml"', "extends itself"),
        ('extends = "generic4x4"', "did you mean generic-4x4?"),
        ("[mesh]\nx = 2\ny = 2", "l1 is missing"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, text, message):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(SoftHierError) as refusal:
        load_machine("m.toml")
    assert message in str(refusal.value)


def test_routes_lead_through_further_memories():
    deep = machine(
        buffers__l0={"bytes": 4096, "bytes_per_cycle": 64}, routes=[["hbm", "l1"], ["l1", "l0"], ["l1", "hbm"]]
    )
    assert deep.route("hbm", "l0") == ["hbm", "l1", "l0"]
    with pytest.raises(SoftHierError, match="no route from l0 to hbm"):
        deep.route("l0", "hbm")


@pytest.mark.parametrize(("rows", "nodes"), [(8, [[0, 1], [2, 3], [4, 5], [6, 7]]), (2, [[0], [0], [1], [1]])])
def test_an_edges_channels_spread_over_its_nodes(rows, nodes):
    controllers = machine(mesh__y=rows, hbm__channels_per_controller=1).controllers
    assert [list(found.nodes) for found in controllers if found.edge == "west"] == nodes
