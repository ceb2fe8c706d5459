/* blend for softhier-4x4, M = 301, N = 515. Every cluster runs this program. */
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

/* x lies in blocks of 19x256 behind 1 controller. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 14592 * block_0 + 4864 * block_1 + index, stride, 0};
}

/* y lies in blocks of 19x256 behind 1 controller. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 14592 * block_0 + 4864 * block_1 + index, stride, 1};
}

/* __return lies in blocks of 19x256 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 14592 * (block_0 / 2) + 4864 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F16, 233472, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F16, 233472, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F16, 116736, SH_SPREAD, 466944};
    static const sh_buffer x_l1 = {"x_l1", SH_F16, 2 * 4864, SH_L1, 23552};
    static const sh_buffer y_l1 = {"y_l1", SH_F16, 2 * 4864, SH_L1, 43008};
    static const sh_buffer return_l1 = {"return_l1", SH_F16, 2 * 4864, SH_L1, 4096};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = col / 2;
    const sh_int position_2 = col % 2;

    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            const sh_int rows = sh_min(19, 301 - 152 * (t / 2) - 38 * row - 19 * position);
            const sh_int cols = sh_max(0, sh_min(256, 515 - 512 * slot - 256 * position_2));
            sh_vector(compute_return, &(sh_vector_job){
                .registers = 3, .widest = SH_F16,
                .planes = 1, .rows = rows, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&x_l1, 4864 * slot, 0, cols, 1}, {&y_l1, 4864 * slot, 0, cols, 1},
                             {&return_l1, 4864 * slot, 0, cols, 1}},
            });
        }
        if (t < 3) {
            const sh_int slot = (t + 1) % 2;
            const sh_int rows = sh_min(19, 301 - 152 * ((t + 1) / 2) - 38 * row - 19 * position);
            const sh_int cols = sh_max(0, sh_min(256, 515 - 512 * slot - 256 * position_2));
            sh_copy(sh_tile(x_l1, 4864 * slot, cols),
                    in_x(&x, 8 * ((t + 1) / 2) + 2 * row + position, 2 * slot + position_2, 0, 256), rows, cols);
            sh_copy(sh_tile(y_l1, 4864 * slot, cols),
                    in_y(&y, 8 * ((t + 1) / 2) + 2 * row + position, 2 * slot + position_2, 0, 256), rows, cols);
        }
        if (t >= 1) {
            const sh_int rows = sh_min(19, 301 - 152 * ((t - 1) / 2) - 38 * row - 19 * position);
            const sh_int cols = sh_max(0, sh_min(256, 515 - 512 * ((t + 1) % 2) - 256 * position_2));
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_result(&result, 8 * ((t - 1) / 2) + 2 * row + position, 2 * ((t + 1) % 2) + position_2, 0, 256),
                    sh_tile(return_l1, 4864 * slot, cols), rows, cols);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    const sh_int rows = sh_min(19, 149 - 38 * row - 19 * position);
    const sh_int cols = sh_max(0, 3 - 256 * position_2);
    sh_copy(in_result(&result, 2 * row + position + 8, position_2 + 2, 0, 256), sh_tile(return_l1, 4864, cols), rows,
            cols);
    sh_wait_dma();
}
