"""An element-wise kernel. It needs no streams: tiles flow from HBM through the vector units and back.

The two operations become one vector node, so `a * x` never leaves its register.
"""

import dace

N = dace.symbol("N")
SIZES = {"N": 1_000_000}  # for what -D leaves open


@dace.program
def axpy(a: dace.float32, x: dace.float32[N], y: dace.float32[N]):
    y[:] = a * x + y
