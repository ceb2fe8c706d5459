/* mlp for softhier-4x4, K = 64, M = 512, N = 256. Every cluster runs this program. */
#include "softhier.h"

/* return np.maximum(X @ up, 0) @ down */
static void compute_maximum_X_up_0(SH_STRIP)
{
    enum { X_matmul_up_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, X_matmul_up_l1);
    sh_vscalar(SH_MAX, SH_F16, v0, v0, sh_real(0.0));
    sh_vstore(X_matmul_up_l1, v0);
}

/* X lies in blocks of 32x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_X(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4096 * (block_0 / 4) + 2048 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* up lies in blocks of 64x128 behind 1 controller. This is element `index` of one of them. */
static sh_place in_up(const sh_buffer *buffer, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 8192 * block_1 + index, stride, 0};
}

/* __return lies in blocks of 32x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4096 * (block_0 / 4) + 2048 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer X = {"X", SH_F16, 16384, SH_SPREAD, 0};
    static const sh_buffer up = {"up", SH_F16, 16384, SH_SPREAD, 65536};
    static const sh_buffer down = {"down", SH_F16, 256 * 64, SH_HBM(1), 65536};
    static const sh_buffer result = {"__return", SH_F16, 16384, SH_SPREAD, 32768};
    static const sh_buffer X_l1 = {"X_l1", SH_F16, 2048, SH_L1, 8192};
    static const sh_buffer up_l1 = {"up_l1", SH_F16, 2 * 8192, SH_L1, 28672};
    static const sh_buffer down_l1 = {"down_l1", SH_F16, 2 * 8192, SH_L1, 61440};
    static const sh_buffer X_matmul_up_l1 = {"X_matmul_up_l1", SH_F16, 2 * 4096, SH_L1, 12288};
    static const sh_buffer return_l1 = {"return_l1", SH_F16, 2048, SH_L1, 4096};
    static const sh_stream up_stream = {"up_stream", .id = 0, .has_credits = 1};
    static const sh_stream down_stream = {"down_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(return_l1, 0), 2048);
    sh_copy(sh_tile(X_l1, 0, 64), in_X(&X, 4 * row + col, 0, 64), 32, 64);
    sh_wait_dma();
    for (sh_int t = -3; t < 2; t++) {
        sh_wait_dma();
        sh_wait_stream(&up_stream);
        sh_wait_mmu();
        if (t < 1 && t >= -1) {
            /* return np.maximum(X @ up, 0) @ down */
            sh_matmul(sh_at(X_matmul_up_l1, 4096 * t + 4096), sh_at(X_l1, 0), sh_at(up_l1, 8192 * t + 8192), 32, 128,
                      64);
        }
        if (t < 0 && t >= -2) {
            sh_wait_dma();
            if (4 * row + col != t + 3) {
                sh_grant(&up_stream, 0, t + 3);
            }
            if (4 * row + col == t + 3) {
                sh_push_to_group(&up_stream, (sh_group){0, 0}, sh_at(up_l1, 8192 * t + 16384), 8192);
            }
            if (4 * row + col != t + 3) {
                sh_pop(&up_stream, sh_at(up_l1, 8192 * t + 16384), 1, 8192);
            }
        }
        if (t < 1 && t >= -1) {
            if (4 * row + col == t + 3) {
                sh_copy(sh_tile(down_l1, 8192 * t + 8192, 64), sh_tile(down, 8192 * t + 8192, 64), 128, 64);
            }
        }
        sh_wait_vector();
        sh_wait_mmu();
        if (t < 1 && t >= -1) {
            sh_vector(compute_maximum_X_up_0, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 32, .cols = 128,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&X_matmul_up_l1, 4096 * t + 4096, 0, 128, 1}},
            });
        }
        sh_wait_stream(&down_stream);
        if (t >= 0) {
            /* return np.maximum(X @ up, 0) @ down */
            sh_matmul(sh_at(return_l1, 0), sh_at(X_matmul_up_l1, 4096 * t), sh_at(down_l1, 8192 * t), 32, 64, 128);
        }
        if (t < -1) {
            if (4 * row + col == t + 4) {
                sh_copy(sh_tile(up_l1, 8192 * t + 24576, 128), in_up(&up, t + 3, 0, 128), 64, 128);
            }
        }
        if (t < 1 && t >= -1) {
            sh_wait_dma();
            if (4 * row + col != t + 3) {
                sh_grant(&down_stream, 0, t + 3);
            }
            if (4 * row + col == t + 3) {
                sh_push_to_group(&down_stream, (sh_group){0, 0}, sh_at(down_l1, 8192 * t + 8192), 8192);
            }
            if (4 * row + col != t + 3) {
                sh_pop(&down_stream, sh_at(down_l1, 8192 * t + 8192), 1, 8192);
            }
        }
        if (t < 0 && t >= -2) {
            sh_clear(sh_at(X_matmul_up_l1, 4096 * t + 8192), 4096);
        }
    }
    sh_wait_mmu();
    sh_copy(in_result(&result, 4 * row + col, 0, 64), sh_tile(return_l1, 0, 64), 32, 64);
    sh_wait_dma();
    sh_wait_vector();
}
