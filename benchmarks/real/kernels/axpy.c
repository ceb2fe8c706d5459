/* axpy for softhier-4x4, N = 262144. Every cluster runs this program. */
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

/* x lies in blocks of 1824 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 3648 * (block_0 / 4) + 1824 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* y lies in blocks of 1824 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 3648 * (block_0 / 4) + 1824 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer a = {"a", SH_F32, 1, SH_HBM(0), 1050624};
    static const sh_buffer x = {"x", SH_F32, 131328, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F32, 131328, SH_SPREAD, 525312};
    static const sh_buffer a_l1 = {"a_l1", SH_F32, 1, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 1824, SH_L1, 18752};
    static const sh_buffer y_l1 = {"y_l1", SH_F32, 2 * 1824, SH_L1, 33344};
    static const sh_buffer y_new = {"y_new", SH_F32, 2 * 1824, SH_L1, 4160};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_copy(sh_at(a_l1, 0), sh_at(a, 0), 1, 1);
    sh_wait_dma();
    for (sh_int t = -1; t < 9; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            const sh_int cols = sh_min(1824, 262144 - 29184 * t - 7296 * row - 1824 * col);
            sh_vector(compute_y, &(sh_vector_job){
                .registers = 2, .widest = SH_F32,
                .planes = 1, .rows = 1, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&a_l1, 0, 0, 0, 0}, {&x_l1, 1824 * slot, 0, 0, 1}, {&y_l1, 1824 * slot, 0, 0, 1},
                             {&y_new, 1824 * slot, 0, 0, 1}},
            });
        }
        if (t < 8) {
            const sh_int slot = (t + 1) % 2;
            const sh_int cols = sh_min(1824, 232960 - 29184 * t - 7296 * row - 1824 * col);
            sh_copy(sh_at(x_l1, 1824 * slot), in_x(&x, 16 * t + 4 * row + col + 16, 0, 0), 1, cols);
            sh_copy(sh_at(y_l1, 1824 * slot), in_y(&y, 16 * t + 4 * row + col + 16, 0, 0), 1, cols);
        }
        if (t >= 1) {
            sh_wait_dma();
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_y(&y, 16 * t + 4 * row + col - 16, 0, 0), sh_at(y_new, 1824 * slot), 1, 1824);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    const sh_int cols = sh_min(1824, 28672 - 7296 * row - 1824 * col);
    sh_copy(in_y(&y, 4 * row + col + 128, 0, 0), sh_at(y_new, 0), 1, cols);
    sh_wait_dma();
}
