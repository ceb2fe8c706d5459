"""On the CPU, a reduction's loops are reordered for speed. That must not change a bit of any result."""

import dace
import numpy as np
import pytest

from softhier.sdfg.cpu import CpuProgram
from softhier.sdfg.cpu.loop_order import put_columns_innermost

SIZE = 19


@pytest.mark.parametrize(
    ("left", "right", "terms", "order"),
    [
        ("A[i, k]", "B[k, j]", f"0:{SIZE}", "ikj"),
        ("A[i, k]", "B[j, k]", f"0:{SIZE}", "ijk"),  # B does not lie along the columns.
        ("A[i, k]", "B[k, j]", "0:j", "ijk"),  # The terms depend on the column.
        ("C[i, k]", "B[k, j]", f"0:{SIZE}", "ijk"),  # The sum reads its own results.
    ],
)
def test_a_sum_keeps_the_order_of_its_terms(left, right, terms, order):
    sdfg = dace.SDFG("summed")
    for name in "ABC":
        sdfg.add_array(name, (SIZE, SIZE), dace.float32)
    inputs = {"a": dace.Memlet(left), "b": dace.Memlet(right)}
    outputs = {"c": dace.Memlet("C[i, j]", wcr="lambda x, y: x + y")}
    ranges = {"i": f"0:{SIZE}", "j": f"0:{SIZE}", "k": terms}
    _, entry, _ = sdfg.add_state().add_mapped_tasklet("sum", ranges, inputs, "c = a * b", outputs, external_edges=True)
    arrays = dict(zip("ABC", np.random.default_rng(0).uniform(-0.5, 0.5, (3, SIZE, SIZE)).astype("f"), strict=True))
    found = CpuProgram(sdfg, {})(arrays)["C"]
    for i, j in np.ndindex(SIZE, SIZE):
        for k in range(j if terms == "0:j" else SIZE):
            arrays["C"][i, j] += eval(f"{left} * {right}", arrays | {"i": i, "j": j, "k": k})
    np.testing.assert_array_equal(found, arrays["C"])
    put_columns_innermost(sdfg)
    assert "".join(entry.map.params) == order
