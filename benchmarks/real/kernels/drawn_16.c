/* row_sums for softhier-4x4, M = 139, N = 151. Every cluster runs this program. */
#include "softhier.h"

/* return np.sum(x, axis=1) */
static void compute_return(SH_STRIP)
{
    enum { x_l1, return_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, return_l1);
    sh_vload(v1, x_l1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(return_l1, v0);
}

/* x lies in blocks of 9x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4608 * (block_0 / 4) + 2304 * (block_0 % 2) + 1152 * block_1 + index, stride, (block_0 / 2) % 2};
}

/* __return lies in blocks of 9 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32 * (block_0 / 4) + 16 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 18432, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F32, 128, SH_SPREAD, 73728};
    static const sh_buffer return_l1 = {"return_l1", SH_F32, 9, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 1152, SH_L1, 4160};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int count = sh_min(9, 139 - 36 * row - 9 * col);
    sh_clear(sh_at(return_l1, 0), count);
    sh_wait_dma();
    for (sh_int t = -1; t < 2; t++) {
        if (t >= 0) {
            sh_wait_dma();
            sh_wait_vector();
            const sh_int planes = sh_min(128, 151 - 128 * t);
            sh_vector(compute_return, &(sh_vector_job){
                .registers = 2, .widest = SH_F32,
                .planes = planes, .rows = 1, .cols = count,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&x_l1, 1152 * t, 1, 0, planes}, {&return_l1, 0, 0, 0, 1}},
            });
        }
        if (t < 1) {
            const sh_int cols = sh_min(128, 23 - 128 * t);
            sh_copy(sh_tile(x_l1, 1152 * t + 1152, cols), in_x(&x, 4 * row + col, t + 1, 0, 128), count, cols);
        }
    }
    sh_wait_vector();
    sh_copy(in_result(&result, 4 * row + col, 0, 0), sh_at(return_l1, 0), 1, count);
    sh_wait_dma();
}
