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

/* x lies in blocks of 29x112 behind 1 controller. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 13056 * block_0 + 3264 * block_1 + index, stride, 0};
}

/* y lies in blocks of 29x112 behind 1 controller. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 13056 * block_0 + 3264 * block_1 + index, stride, 1};
}

/* __return lies in blocks of 29x112 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 26112 * (block_0 / 4) + 13056 * (block_0 % 2) + 3264 * block_1 + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F16, 208896, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F16, 208896, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F16, 104448, SH_SPREAD, 417792};
    static const sh_buffer x_l1 = {"x_l1", SH_F16, 2 * 3248, SH_L1, 17088};
    static const sh_buffer y_l1 = {"y_l1", SH_F16, 2 * 3248, SH_L1, 30080};
    static const sh_buffer return_l1 = {"return_l1", SH_F16, 2 * 3248, SH_L1, 4096};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(29, 460 - 116 * row - 29 * col);
    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_vector();
            const sh_int cols = sh_min(112, 375 - 112 * t);
            sh_vector(compute_return, &(sh_vector_job){
                .registers = 3, .widest = SH_F16,
                .planes = 1, .rows = length, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&x_l1, 3248 * slot, 0, cols, 1}, {&y_l1, 3248 * slot, 0, cols, 1},
                             {&return_l1, 3248 * slot, 0, cols, 1}},
            });
        }
        if (t < 3) {
            const sh_int slot = (t + 1) % 2;
            const sh_int cols = sh_min(112, 263 - 112 * t);
            sh_copy(sh_tile(x_l1, 3248 * slot, cols), in_x(&x, 4 * row + col, t + 1, 0, 112), length, cols);
            sh_copy(sh_tile(y_l1, 3248 * slot, cols), in_y(&y, 4 * row + col, t + 1, 0, 112), length, cols);
        }
        if (t >= 1) {
            const sh_int slot = (t + 1) % 2;
            sh_copy(in_result(&result, 4 * row + col, t - 1, 0, 112), sh_tile(return_l1, 3248 * slot, 112), length,
                    112);
        }
    }
    sh_wait_dma();
    sh_wait_vector();
    sh_copy(in_result(&result, 4 * row + col, 3, 0, 112), sh_tile(return_l1, 3248, 39), length, 39);
    sh_wait_dma();
}
