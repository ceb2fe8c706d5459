/* gemm for softhier-4x4, K = 220, M = 269, N = 264. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 68x110 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 14976 * block_0 + 7488 * block_1 + index, stride, 1};
}

/* B lies in blocks of 110x66 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 29056 * block_0 + 7264 * block_1 + index, stride, 0};
}

/* C lies in blocks of 68x66 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 9024 * block_0 + 4512 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 59904, SH_SPREAD, 72192};
    static const sh_buffer B = {"B", SH_F16, 58112, SH_SPREAD, 72192};
    static const sh_buffer C = {"C", SH_F16, 36096, SH_SPREAD, 0};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 7480, SH_L1, 13120};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 7260, SH_L1, 43072};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4488, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(68, 269 - 68 * row);
    sh_clear(sh_at(C_l1, 0), 66 * length);
    for (sh_int t = -1; t < 2; t++) {
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 7480 * t), sh_at(B_l1, 7260 * t), length, 66, 110);
        }
        if (t < 1) {
            const sh_int peer_col = (row + t + 1) % 4;
            const sh_int peer_row = (3 * t + col + 5) % 4;
            if (col == peer_col) {
                sh_copy(sh_tile(A_l1, 7480 * t + 7480, 110), in_A(&A, row, t + 1, 0, 110), length, 110);
            }
            if (row == peer_row) {
                sh_copy(sh_tile(B_l1, 7260 * t + 7260, 66), in_B(&B, t + 1, col, 0, 66), 110, 66);
            }
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&A_stream, row, peer_col);
            }
            if (row != peer_row) {
                sh_grant(&B_stream, peer_row, col);
            }
            if (col == peer_col) {
                sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 7480 * t + 7480), 110 * length);
            }
            if (row == peer_row) {
                sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 7260 * t + 7260), 7260);
            }
            if (col != peer_col) {
                sh_pop(&A_stream, sh_at(A_l1, 7480 * t + 7480), 1, 110 * length);
            }
            if (row != peer_row) {
                sh_pop(&B_stream, sh_at(B_l1, 7260 * t + 7260), 1, 7260);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 66), sh_tile(C_l1, 0, 66), length, 66);
    sh_wait_dma();
}
