/* transposed_gemm for softhier-4x4, K = 300, M = 256, N = 200. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 112x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 14336 * block_0 + 7168 * (block_1 / 2) + index, stride, block_1 % 2};
}

/* B lies in blocks of 50x112 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 16800 * (block_0 % 2) + 5600 * block_1 + index, stride, block_0 / 2};
}

/* C lies in blocks of 64x50 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 6400 * block_0 + 3200 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 43008, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 33600, SH_SPREAD, 86016};
    static const sh_buffer C = {"C", SH_F16, 25600, SH_SPREAD, 153216};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 3 * 7168, SH_L1, 61568};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 3 * 5600, SH_L1, 104576};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 3200, SH_L1, 4096};
    static const sh_buffer A_packed = {"A_packed", SH_F16, 2 * 7168, SH_L1, 10496};
    static const sh_buffer B_packed = {"B_packed", SH_F16, 2 * 5600, SH_L1, 39168};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(C_l1, 0), 3200);
    for (sh_int t = -3; t < 3; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_transposer();
            sh_wait_mmu();
            const sh_int depth = sh_min(112, 300 - 112 * t);
            /* C[:] = A.T @ B.T */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_packed, 7168 * slot), sh_at(B_packed, 5600 * slot), 64, 50, depth);
        }
        if (t < 2 && t >= -1) {
            const sh_int slot = (t + 1) % 2;
            sh_wait_stream(&A_stream);
            const sh_int rows = sh_min(112, 188 - 112 * t);
            sh_transpose(sh_at(A_packed, 7168 * slot), sh_at(A_l1, 7168 * t + 7168), rows, 64);
            sh_wait_stream(&B_stream);
            sh_wait_transposer();
            sh_transpose(sh_at(B_packed, 5600 * slot), sh_at(B_l1, 5600 * t + 5600), 50, rows);
        }
        if (t < 1 && t >= -2) {
            const sh_int peer_col = (row + t + 2) % 4;
            const sh_int length = sh_min(112, 76 - 112 * t);
            const sh_int peer_row = (3 * t + col + 8) % 4;
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&A_stream, row, peer_col);
            }
            if (row != peer_row) {
                sh_grant(&B_stream, peer_row, col);
            }
            if (col == peer_col) {
                sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 7168 * t + 14336), 64 * length);
            }
            if (row == peer_row) {
                sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 5600 * t + 11200), 50 * length);
            }
            if (col != peer_col) {
                sh_pop(&A_stream, sh_at(A_l1, 7168 * t + 14336), 1, 64 * length);
            }
            if (row != peer_row) {
                sh_pop(&B_stream, sh_at(B_l1, 5600 * t + 11200), 1, 50 * length);
            }
        }
        if (t < 0) {
            if (col == (row + t + 3) % 4) {
                const sh_int rows = sh_min(112, -112 * t - 36);
                sh_copy(sh_tile(A_l1, 7168 * t + 21504, 64), in_A(&A, t + 3, row, 0, 64), rows, 64);
            }
            if (row == (3 * t + col + 11) % 4) {
                const sh_int cols = sh_min(112, -112 * t - 36);
                sh_copy(sh_tile(B_l1, 5600 * t + 16800, cols), in_B(&B, col, t + 3, 0, 112), 50, cols);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 50), sh_tile(C_l1, 0, 50), 64, 50);
    sh_wait_dma();
}
