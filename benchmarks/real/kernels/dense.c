/* dense for softhier-4x4, K = 256, M = 384, N = 320. Every cluster runs this program. */
#include "softhier.h"

/* return np.maximum(X @ W + bias, 0) */
static void compute_return(SH_STRIP)
{
    enum { X_matmul_W_l1, bias_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, X_matmul_W_l1);
    sh_vload(v1, bias_l1);
    sh_vbinary(SH_ADD, SH_F16, v0, v0, v1);
    sh_vscalar(SH_MAX, SH_F16, v0, v0, sh_real(0.0));
    sh_vstore(X_matmul_W_l1, v0);
}

/* X lies in blocks of 96x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_X(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 24576 * (block_0 / 2) + 12288 * block_1 + index, stride, block_0 % 2};
}

/* W lies in blocks of 128x80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_W(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 20480 * block_0 + 10240 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* bias lies in blocks of 80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_bias(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 96 * (block_0 % 2) + index, stride, block_0 / 2};
}

/* __return lies in blocks of 96x80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 15360 * block_0 + 7680 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer X = {"X", SH_F16, 49152, SH_SPREAD, 122880};
    static const sh_buffer W = {"W", SH_F16, 40960, SH_SPREAD, 221184};
    static const sh_buffer bias = {"bias", SH_F16, 192, SH_SPREAD, 303104};
    static const sh_buffer result = {"__return", SH_F16, 61440, SH_SPREAD, 0};
    static const sh_buffer X_l1 = {"X_l1", SH_F16, 2 * 12288, SH_L1, 19456};
    static const sh_buffer W_l1 = {"W_l1", SH_F16, 2 * 10240, SH_L1, 68608};
    static const sh_buffer X_matmul_W_l1 = {"X_matmul_W_l1", SH_F16, 7680, SH_L1, 4096};
    static const sh_buffer bias_l1 = {"bias_l1", SH_F16, 80, SH_L1, 109568};
    static const sh_stream X_stream = {"X_stream", .id = 0, .has_credits = 1};
    static const sh_stream W_stream = {"W_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(X_matmul_W_l1, 0), 7680);
    for (sh_int t = -1; t < 1; t++) {
        const sh_int peer_col = (row + t + 1) % 4;
        const sh_int peer_row = (3 * t + col + 5) % 4;
        if (t >= 0) {
            sh_wait_stream(&W_stream);
            sh_wait_stream(&X_stream);
            /* return np.maximum(X @ W + bias, 0) */
            sh_matmul(sh_at(X_matmul_W_l1, 0), sh_at(X_l1, 12288 * t), sh_at(W_l1, 10240 * t), 96, 80, 128);
        }
        if (col == peer_col) {
            sh_copy(sh_tile(X_l1, 12288 * t + 12288, 128), in_X(&X, row, t + 1, 0, 128), 96, 128);
        }
        if (row == peer_row) {
            sh_copy(sh_tile(W_l1, 10240 * t + 10240, 80), in_W(&W, t + 1, col, 0, 80), 128, 80);
        }
        sh_wait_dma();
        if (col != peer_col) {
            sh_grant(&X_stream, row, peer_col);
        }
        if (row != peer_row) {
            sh_grant(&W_stream, peer_row, col);
        }
        if (col == peer_col) {
            sh_push_to_group(&X_stream, (sh_group){-1, 0}, sh_at(X_l1, 12288 * t + 12288), 12288);
        }
        if (row == peer_row) {
            sh_push_to_group(&W_stream, (sh_group){0, -1}, sh_at(W_l1, 10240 * t + 10240), 10240);
        }
        if (col != peer_col) {
            sh_pop(&X_stream, sh_at(X_l1, 12288 * t + 12288), 1, 12288);
        }
        if (row != peer_row) {
            sh_pop(&W_stream, sh_at(W_l1, 10240 * t + 10240), 1, 10240);
        }
    }
    sh_wait_stream(&W_stream);
    sh_wait_stream(&X_stream);
    sh_wait_mmu();
    /* return np.maximum(X @ W + bias, 0) */
    sh_matmul(sh_at(X_matmul_W_l1, 0), sh_at(X_l1, 12288), sh_at(W_l1, 10240), 32, 80, 128);
    sh_copy(sh_at(bias_l1, 0), in_bias(&bias, col, 0, 0), 1, 80);
    sh_wait_mmu();
    /* return np.maximum(X @ W + bias, 0) */
    sh_matmul(sh_at(X_matmul_W_l1, 2560), sh_at(X_l1, 16384), sh_at(W_l1, 10240), 32, 80, 128);
    sh_wait_dma();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 2, .widest = SH_F16,
        .planes = 1, .rows = 32, .cols = 80,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&X_matmul_W_l1, 0, 0, 80, 1}, {&bias_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_copy(in_result(&result, row, col, 0, 80), sh_tile(X_matmul_W_l1, 0, 80), 32, 80);
    sh_wait_mmu();
    /* return np.maximum(X @ W + bias, 0) */
    sh_matmul(sh_at(X_matmul_W_l1, 5120), sh_at(X_l1, 20480), sh_at(W_l1, 10240), 32, 80, 128);
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 2, .widest = SH_F16,
        .planes = 1, .rows = 32, .cols = 80,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&X_matmul_W_l1, 2560, 0, 80, 1}, {&bias_l1, 0, 0, 0, 1}},
    });
    sh_wait_dma();
    sh_wait_vector();
    sh_copy(in_result(&result, row, col, 2560, 80), sh_tile(X_matmul_W_l1, 2560, 80), 32, 80);
    sh_wait_mmu();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 2, .widest = SH_F16,
        .planes = 1, .rows = 32, .cols = 80,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&X_matmul_W_l1, 5120, 0, 80, 1}, {&bias_l1, 0, 0, 0, 1}},
    });
    sh_wait_dma();
    sh_wait_vector();
    sh_copy(in_result(&result, row, col, 5120, 80), sh_tile(X_matmul_W_l1, 5120, 80), 32, 80);
    sh_wait_dma();
}
