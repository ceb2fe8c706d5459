"""The ranking of where the cycles go, and the comparison of two runs."""

import json
from pathlib import Path

import dace
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import softhier
from softhier_commands.opt import main

import programs

RANDOM = np.random.default_rng(0)
GEMM = [str(Path(__file__).parents[2] / "samples/gemm.py"), "--timing-only", "-DM=256"]


def mixed(x: dace.float16[1024, 1024], w: dace.float16[1024, 1024], series: dace.float32[20_000]):
    y = x @ w
    for i in range(1, 20_000):
        series[i] = series[i] * series[i - 1]
    return y


def test_the_lines_are_ranked_and_their_cycles_add_up():
    kernel = softhier.compile(mixed)
    kernel(np.zeros((1024, 1024), np.float16), np.zeros((1024, 1024), np.float16), np.ones(20_000, np.float32))
    report = kernel.report
    loop, product = report.hotspots
    assert (product.code, product.format, loop.format) == ("y = x @ w", "float16", "float32")
    assert loop.cycles + product.cycles == report.cycles == sum(report.source_cycles.values())
    assert product.floor_cycles == 1024**3 / (16 * 512) and loop.floor_cycles == 4 * 20_000 / 512
    # One cluster works on the loop while the others wait, and those must not count for the product.
    assert product.cycles == pytest.approx(product.floor_cycles, rel=0.1)
    assert str(report).startswith("where the cycles go")


def recurrence_first(x, a):
    for i in range(1, len(x)):
        x[i] = np.tanh(0.5 * x[i - 1] + x[i])
    return a @ a


def test_waiting_for_a_cluster_counts_for_what_that_cluster_does():
    kernel = softhier.compile(recurrence_first)
    kernel(np.ones(2000, np.float32), np.ones((128, 128), np.float32))
    loop, product = kernel.report.hotspots
    assert "tanh" in loop.code and product.cycles < kernel.report.cycles / 50
    assert kernel.report.longest_part(product).cycles < kernel.report.cycles / 50


def dense(x, w):
    return np.maximum(x @ w, 0)


def three_calls(x, small, again, large):
    return dense(dense(dense(x, small), again), large)


def test_a_helpers_calls_have_a_row_for_each_size():
    kernel = softhier.compile(three_calls, dataflow="summa")
    kernel(*(np.ones((128, width), np.float32) for width in (128, 128, 128, 2048)))
    assert [(row.count, row.mmu_macs) for row in kernel.report.hotspots] == [(1, 128**2 * 2048), (2, 2 * 128**3)]


def test_the_floor_leaves_out_what_a_mapping_reads_again():
    slow = softhier.load_machine("generic-4x4", {"hbm.channel_bytes_per_cycle": 1})
    kernel = softhier.compile(programs.matmul, slow, dataflow="direct", tile=(32, 32, 32))
    kernel(*np.zeros((3, 256, 256), np.float32))
    assert kernel.report.hotspots[0].floor_cycles == 3 * 4 * 256 * 256 / 8
    assert kernel.report.rooflines[0].bounds["hbm"] > 2 * kernel.report.hotspots[0].floor_cycles


@pytest.mark.parametrize("count", [3, 8])  # Eight become a loop.
def test_equal_layers_of_a_model_stand_together(count):
    nodes, weights = [], []
    for layer, width in enumerate([512] * count + [64]):
        nodes.append(onnx.helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"], f"/{layer}/dense"))
        weights.append(onnx.numpy_helper.from_array(RANDOM.random((512, width), np.float32), f"w{layer}"))
    ends = [onnx.helper.make_tensor_value_info(f"x{at}", 1, (64, n)) for at, n in ((0, 512), (count + 1, 64))]
    graph = onnx.helper.make_graph(nodes, "layers", ends[:1], ends[1:], weights)
    kernel = softhier.compile(onnx.helper.make_model(graph, ir_version=9), dataflow="summa")
    kernel(np.zeros((64, 512), np.float32))
    layers, head = kernel.report.hotspots
    assert (layers.title, layers.mmu_macs, head.title) == (f"/0/dense x{count}", count * 64 * 512**2, f"/{count}/dense")


def model_of(nodes, weights, shape):
    x, y = onnx.helper.make_tensor_value_info("x", 1, shape), onnx.helper.make_tensor_value_info("y", 1, None)
    constants = [onnx.numpy_helper.from_array(RANDOM.random(own, np.float32), name) for name, own in weights.items()]
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "model", [x], [y], constants), ir_version=9)


def test_a_pooling_has_its_own_row_and_biases_do_not_part_equal_layers():
    def convolution(number, source, target):
        return onnx.helper.make_node(
            "Conv", [source, f"w{number}", f"b{number}"], [target], f"conv{number}", pads=[1] * 4
        )

    pooling = onnx.helper.make_node("MaxPool", ["x2"], ["x3"], "pool", kernel_shape=[2, 2], strides=[2, 2])
    nodes = [convolution(0, "x", "x1"), convolution(1, "x1", "x2"), pooling, convolution(2, "x3", "y")]
    weights = {f"w{at}": (32, 32, 3, 3) for at in range(3)} | {f"b{at}": 32 for at in range(3)}
    kernel = softhier.compile(model_of(nodes, weights, (2, 32, 32, 32)))
    kernel(np.zeros((2, 32, 32, 32), np.float32))
    assert {row.title for row in kernel.report.hotspots} == {"conv0 x2", "pool", "conv2"}


def test_a_costly_activation_is_named_and_the_kernels_cycles_agree_with_the_lines():
    nodes = [
        onnx.helper.make_node("MatMul", ["x", "w"], ["h"], "dense"),
        onnx.helper.make_node("Tanh", ["h"], ["y"], "activation"),
    ]
    kernel = softhier.compile(model_of(nodes, {"w": (64, 256)}, (1024, 64)))
    kernel(np.zeros((1024, 64), np.float32))
    (row,) = kernel.report.hotspots
    assert "fused with activation" in row.subject
    assert {own.source: own.cycles for own in kernel.report.kernels} == pytest.approx(
        kernel.report.source_cycles, abs=2
    )


def test_a_gather_has_its_tables_format():
    def looked_up(table, ids):
        return table[ids]

    kernel = softhier.compile(looked_up)
    kernel(np.zeros((500, 64), np.float16), np.arange(256))
    assert [row.format for row in kernel.report.hotspots] == ["float16"]


def test_a_product_has_the_same_floor_on_any_unit():
    def floor_and_unit(tile):
        kernel = softhier.compile(lambda a, b: a @ b, tile=tile)
        kernel(*np.zeros((2, 8, 48, 48), np.float32))
        return kernel.report.hotspots[0].floor_cycles, kernel.report.kernels[0].unit

    (floor, unit), (other_floor, other_unit) = floor_and_unit((1, 48, 48, 48)), floor_and_unit((8, 48, 48, 48))
    assert (unit, other_unit) == ("mmu", "vector") and floor == other_floor


def test_verify_leaves_a_report_unless_a_call_has():
    kernel = softhier.compile(programs.axpy, sizes={"N": 1000})
    softhier.verify(programs.axpy, kernel)
    assert kernel.report.vector_ops == 2000
    kernel(np.float32(2), *np.ones((2, 1000), np.float32))
    called = kernel.report
    softhier.verify(programs.axpy, kernel)
    assert kernel.report is called


def invoke(*arguments):
    return CliRunner().invoke(main, [*GEMM, *arguments], catch_exceptions=False)


@pytest.mark.parametrize(("encoding", "dropped"), [("utf-8", ()), ("utf-16", ("source_cycles", "area_mm2"))])
def test_a_run_is_shown_beside_a_saved_one(encoding, dropped):
    """The second is a report of format 1, as PowerShell saves it."""
    before = {key: value for key, value in json.loads(invoke("--json").stdout).items() if key not in dropped}
    Path("before.json").write_text(json.dumps(before), encoding)
    flags = "--set", "mesh.x=2", "--against", "before.json"
    after = json.loads(invoke(*flags, "--json").stdout)
    change = f"{after['cycles'] / before['cycles'] - 1:+.1%}"
    assert after["against"]["rows"][0] == ["cycles", f"{before['cycles']:,}", f"{after['cycles']:,}", change]
    assert after["against"]["rows"][-1][0] == after["hotspots"][0]["source"]
    assert change in invoke(*flags, "--report", "page.html").stdout and change in Path("page.html").read_text()


@pytest.mark.parametrize("content", ["cycles 100", '{"format": 2}', None])
def test_what_is_no_report_is_refused(content):
    if content:
        Path("before.json").write_text(content)
    result = invoke("--against", "before.json")
    assert result.exit_code == 1 and "cannot compare with before.json" in result.stderr
