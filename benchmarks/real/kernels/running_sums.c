/* running_sums for softhier-4x4, M = 48, N = 100. Every cluster runs this program. */
#include "softhier.h"

/* x[i, j] += x[i, j - 1] */
static void compute_x(SH_STRIP)
{
    enum { x_l1_0_1, x_l1_0_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, x_l1_0_1);
    sh_vload(v1, x_l1_0_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(x_l1_0_1, v0);
}

/* x lies in blocks of 3x100 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 608 * (block_0 / 4) + 304 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 2432, SH_SPREAD, 0};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 3 * 100, SH_L1, 4096};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_copy(sh_tile(x_l1, 0, 100), in_x(&x, 4 * row + col, 0, 100), 3, 100);
    sh_wait_dma();
    for (sh_int j = 1; j < 100; j++) {
        sh_wait_vector();
        sh_vector(compute_x, &(sh_vector_job){
            .registers = 2, .widest = SH_F32,
            .planes = 1, .rows = 1, .cols = 3,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&x_l1, j, 0, 0, 100}, {&x_l1, j - 1, 0, 0, 100}},
        });
    }
    sh_wait_vector();
    sh_copy(in_x(&x, 4 * row + col, 1, 100), sh_tile(x_l1, 1, 100), 3, 99);
    sh_wait_dma();
}
