/* blend for softhier-4x4, M = 460, N = 375. Every cluster runs this program. */
#include "softhier.h"

/* return np.maximum(0.5 * x + y * y, -y) */
static void compute_return(SH_STRIP)
{
    enum { x_l1, y_l1, return_l1 };
    enum { v0, v1, v2, sh_registers };
    sh_vload(v0, x_l1);
    sh_vscalar(SH_MUL, SH_F16, v0, v0, sh_real(0.5));
    sh_vload(v1, y_l1);
    sh_vbinary(SH_MUL, SH_F16, v2, v1, v1);
    sh_vbinary(SH_ADD, SH_F16, v0, v0, v2);
    sh_vunary(SH_NEG, SH_F16, v1, v1);
    sh_vbinary(SH_MAX, SH_F16, v0, v0, v1);
    sh_vstore(return_l1, v0);
}

/* x lies in blocks of 10x256 behind 1 controller. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 5120 * block_0 + 2560 * block_1 + index, stride, 0};
}

/* y lies in blocks of 10x256 behind 1 controller. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 5120 * block_0 + 2560 * block_1 + index, stride, 1};
}

/* __return lies in blocks of 10x256 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 5120 * (block_0 / 2) + 2560 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F16, 235520, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F16, 235520, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F16, 117760, SH_SPREAD, 471040};
    static const sh_buffer x_l1 = {"x_l1", SH_F16, 2 * 2560, SH_L1, 14336};
    static const sh_buffer y_l1 = {"y_l1", SH_F16, 2 * 2560, SH_L1, 24576};
    static const sh_buffer return_l1 = {"return_l1", SH_F16, 2 * 2560, SH_L1, 4096};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    for (sh_int t = -1; t < 6; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            const sh_int rows = sh_max(0, sh_min(10, 460 - 160 * (t / 2) - 40 * row - 10 * col));
            const sh_int cols = sh_min(256, 375 - 256 * slot);
            sh_vector(compute_return, &(sh_vector_job){
                .registers = 3, .widest = SH_F16,
                .planes = 1, .rows = rows, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&x_l1, 2560 * slot, 0, cols, 1}, {&y_l1, 2560 * slot, 0, cols, 1},
                             {&return_l1, 2560 * slot, 0, cols, 1}},
            });
        }
        if (t < 5) {
            const sh_int slot = (t + 1) % 2;
            const sh_int rows = sh_max(0, sh_min(10, 460 - 160 * ((t + 1) / 2) - 40 * row - 10 * col));
            const sh_int cols = sh_min(256, 375 - 256 * slot);
            sh_copy(sh_tile(x_l1, 2560 * slot, cols), in_x(&x, 16 * ((t + 1) / 2) + 4 * row + col, slot, 0, 256), rows,
                    cols);
            sh_copy(sh_tile(y_l1, 2560 * slot, cols), in_y(&y, 16 * ((t + 1) / 2) + 4 * row + col, slot, 0, 256), rows,
                    cols);
        }
        if (t >= 1) {
            const sh_int rows = sh_max(0, sh_min(10, 460 - 160 * ((t - 1) / 2) - 40 * row - 10 * col));
            const sh_int cols = sh_min(256, 375 - 256 * ((t + 1) % 2));
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_result(&result, 16 * ((t - 1) / 2) + 4 * row + col, (t + 1) % 2, 0, 256),
                    sh_tile(return_l1, 2560 * slot, cols), rows, cols);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    const sh_int rows = sh_max(0, sh_min(10, 140 - 40 * row - 10 * col));
    sh_copy(in_result(&result, 4 * row + col + 32, 1, 0, 256), sh_tile(return_l1, 2560, 119), rows, 119);
    sh_wait_dma();
}
