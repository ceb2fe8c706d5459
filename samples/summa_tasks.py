"""SUMMA with double buffering, written as tile tasks. The sizes need not divide."""

import dace

from softhier import tile_tasks as tt

M, N, K, DEPTH = (dace.symbol(name) for name in ("M", "N", "K", "DEPTH"))
SIZES = {"M": 1024, "N": 1024, "K": 1024, "DEPTH": 96}


@tt.kernel
def summa(A: dace.float16[M, K], B: dace.float16[K, N], C: dace.float16[M, N]):
    height, width = tt.machine().mesh.shape
    i, j = tt.clusters(height, width)
    m, n = -(-M // height), -(-N // width)
    a = tt.reserve((m, DEPTH), A.dtype, slots=2)
    b = tt.reserve((DEPTH, n), B.dtype, slots=2)
    c = tt.reserve((m, n), C.dtype)
    rows, cols = slice(i * m, (i + 1) * m), slice(j * n, (j + 1) * n)
    sums = c.packed(C[rows, cols].shape)

    def panel(buffer, tile, along, root):
        """One cluster loads the tile for its whole row or column."""
        near = buffer.packed(tile.shape)
        with tt.when(along == root):
            loaded = tt.load(near, tile)
        return near, loaded.then(tt.multicast(near, root, along=along))

    cleared = tt.compute(sums, 0)
    for k in tt.loop(-(-K // DEPTH)):
        depth = slice(k * DEPTH, (k + 1) * DEPTH)
        left, got_left = panel(a.slot(k), A[rows, depth], j, (i + k) % width)
        right, got_right = panel(b.slot(k), B[depth, cols], i, (j - k - height // 2) % height)
        product = tt.matmul(sums, left, right)
        tt.join(cleared, got_left, got_right, product.earlier(1)).then(product)
        product.earlier(2).then(got_left, got_right)  # A slot is free again when its product is done.
    product.then(tt.store(C[rows, cols], sums))
