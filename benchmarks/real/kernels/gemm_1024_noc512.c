/* gemm for softhier-noc512, K = 1024, M = 1024, N = 1024. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 256x256 behind 4 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 65536 * block_1 + index, stride, block_0};
}

/* B lies in blocks of 256x256 behind 4 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 65536 * block_0 + index, stride, block_1 + 4};
}

/* C lies in blocks of 256x256 behind 8 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    if ((block_0 + block_1) % 2 == 0) return (sh_place){buffer, 65536 * block_1 + index, stride, block_0};
    return (sh_place){buffer, 65536 * block_0 + index, stride, block_1 + 4};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 262144, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 262144, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 262144, SH_SPREAD, 524288};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 3 * 65536, SH_L1, 135168};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 3 * 65536, SH_L1, 528384};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 65536, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(C_l1, 0), 65536);
    for (sh_int t = -2; t < 3; t++) {
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 65536 * t), sh_at(B_l1, 65536 * t), 256, 256, 256);
        }
        if (t >= -1) {
            const sh_int slot = sh_mod(t + 1, 3);
            const sh_int peer_col = (row + t + 1) % 4;
            const sh_int peer_row = (3 * t + col + 5) % 4;
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&A_stream, row, peer_col);
            }
            if (row != peer_row) {
                sh_grant(&B_stream, peer_row, col);
            }
            if (col == peer_col) {
                sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 65536 * slot), 65536);
            }
            if (row == peer_row) {
                sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 65536 * slot), 65536);
            }
            if (col != peer_col) {
                sh_pop(&A_stream, sh_at(A_l1, 65536 * slot), 1, 65536);
            }
            if (row != peer_row) {
                sh_pop(&B_stream, sh_at(B_l1, 65536 * slot), 1, 65536);
            }
        }
        if (t < 2) {
            const sh_int slot = sh_mod(t + 2, 3);
            if (col == (row + t + 2) % 4) {
                sh_copy(sh_tile(A_l1, 65536 * slot, 256), in_A(&A, row, t + 2, 0, 256), 256, 256);
            }
            if (row == (3 * t + col + 8) % 4) {
                sh_copy(sh_tile(B_l1, 65536 * slot, 256), in_B(&B, t + 2, col, 0, 256), 256, 256);
            }
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 0), sh_at(B_l1, 0), 128, 256, 256);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 32768), sh_at(A_l1, 32768), sh_at(B_l1, 0), 128, 256, 256);
    sh_copy(in_C(&C, row, col, 0, 256), sh_tile(C_l1, 0, 256), 128, 256);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 32768, 256), sh_tile(C_l1, 32768, 256), 128, 256);
    sh_wait_dma();
}
