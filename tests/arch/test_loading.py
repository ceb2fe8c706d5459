import pytest

from softhier import SoftHierError, load_machine
from softhier.arch import preset_names

from helpers import machine


def test_the_presets_differ_in_what_their_units_take():
    generic, real = (load_machine(name).model_dump() for name in ("generic-4x4", "softhier-4x4"))
    differing = {key for key in generic if generic[key] != real[key]}
    assert differing == {"name", "description", "mmu", "transposer", "vector", "noc", "l1", "control"}
    assert generic["l1"] | {"reserved_bytes": 0} == real["l1"] | {"reserved_bytes": 0}  # The real units pack there.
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
        ({"buffers.l0": {"bytes": 64, "bytes_per_cycle": 8}}, "buffers.l0 is unreachable"),
        ({"l1.bytes": "384 KB"}, "KiB"),
        ({"mesh.x": 65}, "mesh.x should be less than or equal to 64"),
        ({"routes": [["hbm", "l1"]]}, "no route from l1 to hbm"),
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
        ("format = 3", "has format 3"),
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


@pytest.mark.parametrize("size", ["393216", "393_216", "384 KiB", '"384 KiB"', "'384KiB'", "0.375 MiB  # 1 GiB"])
def test_a_size_may_have_a_unit(tmp_path, size):
    (tmp_path / "m.toml").write_text(f'extends = "cube-8"\ndescription = "l1 = 1 MiB"\n[l1]\nbytes = {size}\n')
    assert (load_machine("m.toml").l1.bytes, load_machine("m.toml").description) == (393216, "l1 = 1 MiB")


def test_the_file_that_set_a_wrong_key_is_named(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "cube-8"\nbuffers.ub.bytes = -1\n')
    (tmp_path / "top.toml").write_text('extends = "base.toml"\nmesh.x = 2\n')
    with pytest.raises(SoftHierError, match=r"^base\.toml: buffers\.ub\.bytes should be greater than 0"):
        load_machine("top.toml")


def test_routes_lead_through_further_memories():
    cube = machine("cube-8")
    assert cube.route("l0c", "l0a") == ("l0c", "ub", "l1", "l0a")
    with pytest.raises(SoftHierError, match="no route from l0a to hbm"):
        cube.route("l0a", "hbm")


@pytest.mark.parametrize("route", [("l1", "l0a"), ("l1", "l0b"), ("l0c", "ub")])
def test_a_missing_route_is_refused_with_both_memories(route):
    with pytest.raises(SoftHierError, match="no route from {} to {}".format(*route)):
        machine("cube-8", routes=[found for found in machine("cube-8").routes if found != route])


@pytest.mark.parametrize("name", ["cube-8", "wafer-16x16"])
def test_a_preset_without_measurements_says_so(name):
    assert "not calibrated" in load_machine(name).description


@pytest.mark.parametrize(("rows", "nodes"), [(8, [[0, 1], [2, 3], [4, 5], [6, 7]]), (2, [[0], [0], [1], [1]])])
def test_an_edges_channels_spread_over_its_nodes(rows, nodes):
    controllers = machine(mesh__y=rows, hbm__channels_per_controller=1).controllers
    assert [list(found.nodes) for found in controllers if found.edge == "west"] == nodes
