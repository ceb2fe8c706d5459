/* gemm for softhier-4x4, K = 389, M = 301, N = 257. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 76x144 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32832 * (block_0 / 2) + 10944 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 144x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 18752 * block_0 + 9376 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 76x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 19840 * (block_0 / 2) + 4960 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 65664, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 56256, SH_SPREAD, 131328};
    static const sh_buffer C = {"C", SH_F16, 39680, SH_SPREAD, 243840};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 10944, SH_L1, 14016};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 9360, SH_L1, 57792};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4940, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(65, 257 - 65 * col);
    const sh_int length_2 = sh_min(76, 301 - 76 * row);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    for (sh_int t = -1; t < 2; t++) {
        const sh_int slot = (t + 1) % 2;
        const sh_int peer_col = (row + t + 1) % 4;
        const sh_int length_3 = sh_min(144, 245 - 144 * t);
        const sh_int peer_row = (3 * t + col + 5) % 4;
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 10944 * t), sh_at(B_l1, 9360 * t), length_2, length, 144);
        }
        if (col == peer_col) {
            sh_copy(sh_tile(A_l1, 10944 * slot, length_3), in_A(&A, row, t + 1, 0, 144), length_2, length_3);
        }
        if (row == peer_row) {
            sh_copy(sh_tile(B_l1, 9360 * slot, length), in_B(&B, t + 1, col, 0, 65), length_3, length);
        }
        sh_wait_dma();
        if (col != peer_col) {
            sh_grant(&A_stream, row, peer_col);
        }
        if (row != peer_row) {
            sh_grant(&B_stream, peer_row, col);
        }
        if (col == peer_col) {
            sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 10944 * slot), length_2 * length_3);
        }
        if (row == peer_row) {
            sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 9360 * slot), length * length_3);
        }
        if (col != peer_col) {
            sh_pop(&A_stream, sh_at(A_l1, 10944 * slot), 1, length_2 * length_3);
        }
        if (row != peer_row) {
            sh_pop(&B_stream, sh_at(B_l1, 9360 * slot), 1, length * length_3);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 0), sh_at(B_l1, 0), 64, length, 101);
    sh_wait_mmu();
    const sh_int rows = sh_min(12, 237 - 76 * row);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 64 * length), sh_at(A_l1, 6464), sh_at(B_l1, 0), rows, length, 101);
    sh_copy(in_C(&C, row, col, 0, 65), sh_tile(C_l1, 0, length), 64, length);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 4160, 65), sh_tile(C_l1, 64 * length, length), rows, length);
    sh_wait_dma();
}
