/* axpy for softhier-4x4, N = 332119. Every cluster runs this program. */
#include "softhier.h"

/* y[:] = a * x + y */
static void compute_y(SH_STRIP)
{
    enum { a_l1, x_l1, y_l1, y_new };
    enum { v0, v1, sh_registers };
    sh_vload(v0, x_l1);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_vfirst(a_l1));
    sh_vload(v1, y_l1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(y_new, v0);
}

/* x lies in blocks of 2080 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4160 * (block_0 / 4) + 2080 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* y lies in blocks of 2080 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4160 * (block_0 / 4) + 2080 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer a = {"a", SH_F32, 1, SH_HBM(0), 1331200};
    static const sh_buffer x = {"x", SH_F32, 166400, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F32, 166400, SH_SPREAD, 665600};
    static const sh_buffer a_l1 = {"a_l1", SH_F32, 1, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 2080, SH_L1, 20800};
    static const sh_buffer y_l1 = {"y_l1", SH_F32, 2 * 2080, SH_L1, 37440};
    static const sh_buffer y_new = {"y_new", SH_F32, 2 * 2080, SH_L1, 4160};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_copy(sh_at(a_l1, 0), sh_at(a, 0), 1, 1);
    sh_wait_dma();
    for (sh_int t = -1; t < 10; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            const sh_int cols = sh_min(2080, 332119 - 33280 * t - 8320 * row - 2080 * col);
            sh_vector(compute_y, &(sh_vector_job){
                .registers = 2, .widest = SH_F32,
                .planes = 1, .rows = 1, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&a_l1, 0, 0, 0, 0}, {&x_l1, 2080 * slot, 0, 0, 1}, {&y_l1, 2080 * slot, 0, 0, 1},
                             {&y_new, 2080 * slot, 0, 0, 1}},
            });
        }
        if (t < 9) {
            const sh_int slot = (t + 1) % 2;
            const sh_int cols = sh_min(2080, 298839 - 33280 * t - 8320 * row - 2080 * col);
            sh_copy(sh_at(x_l1, 2080 * slot), in_x(&x, 16 * t + 4 * row + col + 16, 0, 0), 1, cols);
            sh_copy(sh_at(y_l1, 2080 * slot), in_y(&y, 16 * t + 4 * row + col + 16, 0, 0), 1, cols);
        }
        if (t >= 1) {
            sh_wait_dma();
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_y(&y, 16 * t + 4 * row + col - 16, 0, 0), sh_at(y_new, 2080 * slot), 1, 2080);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    const sh_int cols = sh_min(2080, 32599 - 8320 * row - 2080 * col);
    sh_copy(in_y(&y, 4 * row + col + 144, 0, 0), sh_at(y_new, 2080), 1, cols);
    sh_wait_dma();
}
