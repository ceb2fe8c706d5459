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

/* x lies in blocks of 2048 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4096 * (block_0 / 4) + 2048 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* y lies in blocks of 2048 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4096 * (block_0 / 4) + 2048 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer a = {"a", SH_F32, 1, SH_HBM(0), 1048576};
    static const sh_buffer x = {"x", SH_F32, 131072, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F32, 131072, SH_SPREAD, 524288};
    static const sh_buffer a_l1 = {"a_l1", SH_F32, 1, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 2048, SH_L1, 20544};
    static const sh_buffer y_l1 = {"y_l1", SH_F32, 2 * 2048, SH_L1, 36928};
    static const sh_buffer y_new = {"y_new", SH_F32, 2 * 2048, SH_L1, 4160};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_copy(sh_at(a_l1, 0), sh_at(a, 0), 1, 1);
    sh_wait_dma();
    for (sh_int t = -1; t < 8; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            sh_vector(compute_y, &(sh_vector_job){
                .registers = 2, .widest = SH_F32,
                .planes = 1, .rows = 1, .cols = 2048,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&a_l1, 0, 0, 0, 0}, {&x_l1, 2048 * slot, 0, 0, 1}, {&y_l1, 2048 * slot, 0, 0, 1},
                             {&y_new, 2048 * slot, 0, 0, 1}},
            });
        }
        if (t < 7) {
            const sh_int slot = (t + 1) % 2;
            sh_copy(sh_at(x_l1, 2048 * slot), in_x(&x, 16 * t + 4 * row + col + 16, 0, 0), 1, 2048);
            sh_copy(sh_at(y_l1, 2048 * slot), in_y(&y, 16 * t + 4 * row + col + 16, 0, 0), 1, 2048);
        }
        if (t >= 1) {
            sh_wait_dma();
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_y(&y, 16 * t + 4 * row + col - 16, 0, 0), sh_at(y_new, 2048 * slot), 1, 2048);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    sh_copy(in_y(&y, 4 * row + col + 112, 0, 0), sh_at(y_new, 2048), 1, 2048);
    sh_wait_dma();
}
