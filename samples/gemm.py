"""A matrix product. It runs on the matrix units, with streams between the clusters.

Try other sizes with `-D M=301`, or see what the streams save with `--dataflow direct`.
"""

import dace

M, N, K = (dace.symbol(name) for name in "MNK")
SIZES = {"M": 512, "N": 512, "K": 512}  # for what -D leaves open


@dace.program
def gemm(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    C[:] = A @ B
