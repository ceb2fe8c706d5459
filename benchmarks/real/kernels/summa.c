/* gemm for softhier-4x4, K = 384, M = 384, N = 384. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 96x128 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 36864 * block_0 + 12288 * block_1 + index, stride, 1};
}

/* B lies in blocks of 128x96 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 49152 * block_0 + 12288 * block_1 + index, stride, 0};
}

/* C lies in blocks of 96x96 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 18432 * block_0 + 9216 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 147456, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 147456, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 73728, SH_SPREAD, 294912};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 12288, SH_L1, 22528};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 12288, SH_L1, 71680};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 9216, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(C_l1, 0), 9216);
    for (sh_int t = -1; t < 2; t++) {
        const sh_int slot = (t + 1) % 2;
        const sh_int peer_col = (row + t + 1) % 4;
        const sh_int peer_row = (3 * t + col + 5) % 4;
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 12288 * t), sh_at(B_l1, 12288 * t), 96, 96, 128);
        }
        if (col == peer_col) {
            sh_copy(sh_tile(A_l1, 12288 * slot, 128), in_A(&A, row, t + 1, 0, 128), 96, 128);
        }
        if (row == peer_row) {
            sh_copy(sh_tile(B_l1, 12288 * slot, 96), in_B(&B, t + 1, col, 0, 96), 128, 96);
        }
        sh_wait_dma();
        if (col != peer_col) {
            sh_grant(&A_stream, row, peer_col);
        }
        if (row != peer_row) {
            sh_grant(&B_stream, peer_row, col);
        }
        if (col == peer_col) {
            sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 12288 * slot), 12288);
        }
        if (row == peer_row) {
            sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 12288 * slot), 12288);
        }
        if (col != peer_col) {
            sh_pop(&A_stream, sh_at(A_l1, 12288 * slot), 1, 12288);
        }
        if (row != peer_row) {
            sh_pop(&B_stream, sh_at(B_l1, 12288 * slot), 1, 12288);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 0), sh_at(B_l1, 0), 64, 96, 128);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 6144), sh_at(A_l1, 8192), sh_at(B_l1, 0), 32, 96, 128);
    sh_copy(in_C(&C, row, col, 0, 96), sh_tile(C_l1, 0, 96), 64, 96);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 6144, 96), sh_tile(C_l1, 6144, 96), 32, 96);
    sh_wait_dma();
}
