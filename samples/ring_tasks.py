"""A ring, written as tile tasks: each cluster adds its slices, and hands the sum to its neighbour."""

import dace

from softhier import tile_tasks as tt

N = dace.symbol("N")
SIZES = {"N": 16}
SLICE = 1024


@tt.kernel
def ring(A: dace.float32[N * SLICE], B: dace.float32[N * SLICE], C: dace.float32[N * SLICE]):
    i = tt.clusters(N)
    a, b, c = (tt.reserve(SLICE, dace.float32, "l1") for _ in range(3))
    own = slice(i * SLICE, (i + 1) * SLICE)

    loaded = tt.join(tt.load(a, A[own]), tt.load(b, B[own]))
    loaded.then(tt.compute(a, a + b)).then(tt.send(a, to=(i + N - 1) % N))
    tt.receive(c, sender=(i + 1) % N).then(tt.store(C[own], c))
