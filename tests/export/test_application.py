import contextlib
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from softhier import SoftHierError, load_machine
from softhier.arch.flex import read_attributes
from softhier.export.address_map import check_address_map
from softhier.export.limits import check_arrays
from softhier.sim import HbmArray
from softhier.toolchain import find_compiler

GEMM = ["-DM=100", "-DN=90", "-DK=80"]
HEADER = "import dace\nimport numpy as np\n\n@dace.program\n"
WEST_START, SOUTH_START = 0xC000_0000, 0x9_C000_0000  # of softhier-4x4, as GVSoC maps them


def segments(path):
    """The loadable ones of an ELF64 file, by address."""
    image = Path(path).read_bytes()
    assert image[:6] == b"\x7fELF\x02\x01"
    (table,), (size, count) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<HH", image, 54)
    entries = (struct.unpack_from("<IIQQQQQ", image, table + size * at) for at in range(count))
    return {address: image[offset : offset + length] for _, _, offset, _, address, length, _ in entries}


def test_the_folder_has_all_that_its_build_names_and_the_simulators_kernel(export):
    assert export("matmul_half", *GEMM, "-o", "kept").exit_code == 0
    app = Path("app")
    assert (app / "kernel.c").read_text() == Path("kept/matmul_half.c").read_text()
    listed = re.findall(r"\$\{CMAKE_CURRENT_SOURCE_DIR}/([\w.]+)", (app / "CMakeLists.txt").read_text())
    assert {"control.c", "vector.c", "include"} <= set(listed)
    included = {name for path in app.rglob("*.[ch]") for name in re.findall(r'#include "(.+)"', path.read_text())}
    ours = {name for name in included if not name.startswith("flex_")}
    assert {*listed, *ours, "preload.elf"} <= {path.name for path in app.rglob("*")}
    written, preset = load_machine(app / "flex_cluster_arch.py"), load_machine("softhier-4x4")
    assert (written.mesh, written.l1, written.mmu, written.vector) == (
        preset.mesh,
        preset.l1,
        preset.mmu,
        preset.vector,
    )


def test_the_preload_image_has_each_input_where_the_kernel_reads_it(small_product):
    code, loaded = Path("app/kernel.c").read_text(), segments("app/preload.elf")
    for name, values in small_product.items():
        controller, offset = map(int, re.search(rf'"{name}", .*SH_HBM\((\d+)\), (\d+)', code).groups())
        address = (WEST_START, SOUTH_START)[controller] + 2**20 + offset
        assert address % 64 == 0
        assert loaded[address].startswith(values.astype("<f2").tobytes())


def test_blocks_of_an_input_are_each_stored_once(export):
    x = np.arange(1, 100_001, dtype=np.float32)
    np.savez("in.npz", a=np.float32(0), x=x, y=np.zeros_like(x))
    assert "x in HBM" in export("axpy", "--inputs", "in.npz").stdout
    stored = np.frombuffer(b"".join(segments("app/preload.elf").values()), np.float32)
    assert np.array_equal(np.sort(stored[stored != 0]), x)


@pytest.mark.parametrize(
    ("function", "arguments", "arch", "words"),
    [
        (
            "matmul",
            GEMM,
            "generic-4x4",
            ["programs.py:", "RedMulE cannot add products of float32", "--arch softhier-4x4"],
        ),
        ("matmul_half", [*GEMM, "--set=mesh.x=3"], "softhier-4x4", ["power of two for mesh.x", "Start from"]),
        ("matmul_half", [*GEMM, "--set=noc.hop_cycles=3"], "softhier-4x4", ["noc.hop_cycles = 3", "would have 1"]),
        ("matmul_half", [*GEMM, "--set=l1.reserved_bytes=0"], "softhier-4x4", ["--set l1.reserved_bytes="]),
        ("matmul_half", ["-DM=8", "-DN=8", "-DK=4096", "--dataflow=split-k"], "generic-4x4", ["noc.reduction=false"]),
        ("matmul_half", [*GEMM, "--perturb=1"], "softhier-4x4", ["--perturb"]),
        ("axpy", ["-DN=64", "--set=flex.cluster_tcdm_base=4096"], "softhier-4x4", ["cluster_tcdm_base must be 0x0"]),
        ("axpy", ["-DN=64", "--set=flex.stack_size=4096"], "softhier-4x4", ["unknown attribute stack_size"]),
        ("axpy", ["-DN=64", "--set=flex.cluster_stack_size=4096"], "softhier-4x4", ["power of two from 0x8000 up"]),
        ("axpy", ["-DN=64", "--set=flex.cluster_stack_base=4096"], "softhier-4x4", ["past cluster_stack_base"]),
        ("axpy", ["-DN=64", "--set=flex.hbm_node_aliase_start_bit=32"], "softhier-4x4", ["must be from 36 to 56"]),
        (
            "axpy",
            ["-DN=64", "--set=flex.num_core_per_cluster=4", "--set=flex.spatz_attaced_core_list=[0,1,2,3]"],
            "softhier-4x4",
            ["core 3 is busy"],
        ),
    ],
)
def test_what_the_real_machine_cannot_do_is_refused(export, function, arguments, arch, words):
    result = export(function, *arguments, arch=arch)
    assert result.exit_code == 1
    assert [word for word in words if word not in " ".join(result.stderr.split())] == []
    assert not Path("app").exists()


def test_a_machine_file_of_format_1_exports(export):
    Path("mine.toml").write_text('format = 1\nextends = "softhier-4x4"\n[mesh]\nx = 4')
    assert export_value(export, "x + y", arch="mine.toml").exit_code == 0


def export_value(export, value, *flags, dtype="float32", arch="softhier-4x4"):
    Path("mine.py").write_text(f"{HEADER}def f(x: dace.{dtype}[64], y: dace.{dtype}[64]):\n    return {value}\n")
    return export("f", *flags, file="mine.py", arch=arch)


@pytest.mark.parametrize(
    ("value", "dtype", "arch", "words"),
    [
        ("np.tanh(x)", "float64", "softhier-4x4", "tanh of float64 would need the C library"),
        ("x % y", "float32", "softhier-4x4", "mod of float32 would need the C library"),
        ("x * (y[0] % y[1])", "float32", "softhier-4x4", "mod of float32 would need the C library"),
        ("np.gcd(x, y)", "int32", "softhier-4x4", "gcd of int32 would need the C library"),
        ("np.sqrt(x)", "float32", "generic-4x4", "vector units have no sqrt for float32"),
        ("x << 3", "int32", "generic-4x4", "vector units get some shl wrong"),
    ],
)
def test_an_operation_that_the_real_units_lack_is_refused(export, value, dtype, arch, words):
    message = export_value(export, value, dtype=dtype, arch=arch).stderr
    assert "mine.py:6" in message
    assert words in message


@pytest.mark.parametrize(
    ("value", "dtype", "arch", "uses_vector_units"),
    [
        ("np.tanh(x) * np.log(np.abs(y[0]))", "float32", "softhier-4x4", True),
        ("x + y", "float32", "generic-4x4", True),
        ("x * y", "bfloat16", "softhier-4x4", False),
    ],
)
def test_a_program_tests_the_vector_units_if_it_uses_them(export, value, dtype, arch, uses_vector_units):
    assert export_value(export, value, dtype=dtype, arch=arch).exit_code == 0
    assert ("SH_TESTING_CORE 0" in Path("app/include/softhier_export.h").read_text()) == uses_vector_units


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float8_e5m2"])
def test_an_8_bit_product_is_exported(export, dtype):
    arrays = f"A: dace.{dtype}[40, 32], B: dace.{dtype}[32, 50], C: dace.{dtype}[40, 50]"
    Path("mine.py").write_text(f"{HEADER}def f({arrays}):\n    C[:] = A @ B\n")
    assert export("f", file="mine.py").exit_code == 0
    assert "sh_matmul(" in Path("app/kernel.c").read_text()


@pytest.mark.thorough
def test_the_flags_must_lie_below_the_bytes_for_packing(export):
    few = "--set=l1.reserved_bytes=2048"
    assert export_value(export, "x + y", few).exit_code == 0
    message = export_value(export, "x.astype(np.int8)", few, dtype="int32").stderr
    assert "need 1028 bytes of L1, but have 1024 below those in which the vector units pack" in message
    remedy = re.search(r"--set \S+\d", message)[0].split()
    assert export_value(export, "x.astype(np.int8)", *remedy, dtype="int32").exit_code == 0


def test_a_loop_whose_test_reads_no_array_is_exported(export):
    lines = "left = 2.0", "while left > 0.7:", "    x[:] = x * 0.5", "    left *= 0.5"
    Path("mine.py").write_text(f"{HEADER}def f(x: dace.float32[64]):\n" + "".join(f"    {line}\n" for line in lines))
    assert export("f", file="mine.py").exit_code == 0
    assert "sh_test" in Path("app/kernel.c").read_text()


def test_too_much_code_is_refused_with_a_size_that_holds_it(export):
    message = export("matmul_half", *GEMM, "--set=flex.instruction_mem_size=2048").stderr
    assert "has 2 KiB of program memory" in message
    assert export("matmul_half", *GEMM, *re.search(r"--set \S+\d", message)[0].split()).exit_code == 0


def test_remote_l1_must_end_below_the_hbm():
    changes = {"mesh.x": 64, "mesh.y": 64, "hbm.channels.west": 64, "hbm.channels.south": 64}
    check_address_map(load_machine("softhier-4x4", changes))
    with pytest.raises(SoftHierError, match="cluster_tcdm_remote runs from 0x30000000 to 0x130000000, past hbm_start"):
        check_address_map(load_machine("softhier-4x4", changes | {"l1.bytes": "1 MiB"}))


@pytest.mark.parametrize(
    ("offset", "size", "changes", "message"),
    [
        (2**31, 2**29, {}, None),
        (2**31, 2**30, {}, "the SDK's data leaves"),
        (0, 2**31, {}, "indices reach 2 GiB"),
        (2**32, 64, {"hbm.bytes": "16 GiB"}, "32-bit offsets reach"),
        (2**31, 64, {"hbm.bytes": "32 GiB", "hbm.channels_per_controller": 1}, "GVSoC's channels hold"),
    ],
)
def test_an_array_must_be_within_reach(offset, size, changes, message):
    with pytest.raises(SoftHierError, match=message) if message else contextlib.nullcontext():
        check_arrays(load_machine("softhier-4x4", changes), {"x": HbmArray(0, offset, (size,), "uint8")})


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "value"),
    [
        (None, None),
        ("HBM_CHAN_PLACEMENT", "[4,0,0,0]"),
        ("HBM_CHAN_PLACEMENT", "[4,4,0,4]"),
        ("SPATZ_ATTACED_CHECK_LIST", "{0, 1, 1, 1, 1}"),
        ("REDMULE_CE_HEIGHT", 64),
        ("NOC_LINK_WIDTH", 512),
        ("HBM_CTRL_RED_SCRAMBLING", 1),
    ],
)
def test_the_code_compiles_for_its_own_machine_only(small_product, name, value):
    macros = {key.upper(): given for key, given in read_attributes(Path("app/flex_cluster_arch.py")).items()}
    macros |= {"SPATZ_ATTACED_CHECK_LIST": "{1, 1, 1, 1, 0}"} | ({name: value} if name else {})
    flags = [f"-DARCH_{key}={given}" for key, given in macros.items()]
    command = [*find_compiler("C").command, "-fsyntax-only", "-xc", *flags, "app/include/softhier_export.h"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert bool(result.returncode) == bool(name)
    assert ("configured for another machine" in result.stderr) == bool(name)


@pytest.mark.thorough
def test_an_export_replaces_only_an_earlier_export(export):
    assert [export("axpy", f"-DN={size}").exit_code for size in (64, 65)] == [0, 0]
    Path("app/export.json").unlink()
    Path("app/CMakeLists.txt").write_text("mine")
    assert "softhier did not write it" in export("axpy", "-DN=64").stderr
    assert Path("app/CMakeLists.txt").read_text() == "mine"


def test_made_up_inputs_meet_none_of_redmules_faults(export):
    assert export("matmul_half", "-DM=300", "-DN=300", "-DK=8").stderr == ""
    assert "SH_PROBES" not in Path("app/include/softhier_export.h").read_text()
