/* gemm for softhier-4x4, K = 512, M = 512, N = 512. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 64x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 16384 * block_0 + 8192 * (block_1 / 2) + index, stride, block_1 % 2};
}

/* B lies in blocks of 128x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32768 * block_0 + 16384 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 64x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 16384 * block_0 + 8192 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 131072, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 131072, SH_SPREAD, 262144};
    static const sh_buffer C = {"C", SH_F16, 131072, SH_SPREAD, 524288};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 8192, SH_L1, 36864};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 16384, SH_L1, 69632};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 2 * 8192, SH_L1, 4096};
    static const sh_buffer B_home = {"B_home", SH_F16, 128 * 128, SH_L1, 135168};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int peer_col = (col + 1) % 4;
    const sh_int peer_row = (row + 1) % 4;
    const sh_int position = (col + 3) % 4;
    const sh_int position_2 = (row + 3) % 4;

    for (sh_int step = 0; step < 4; step++) {
        sh_wait_dma();
        if (step < 1) {
            sh_copy(sh_tile(B_home, 16384 * step, 128), in_B(&B, (col + row + step) % 4, col, 0, 128), 128, 128);
        }
    }
    sh_wait_dma();
    for (sh_int t = -1; t < 7; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            const sh_int slot_2 = t / 4;
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 8192 * slot_2), sh_at(A_l1, 8192 * slot), sh_at(B_l1, 16384 * slot), 64, 128, 128);
            if (t % 4 < 3) {
                const sh_int slot_3 = (t + 1) % 2;
                sh_grant(&A_stream, row, peer_col);
                sh_grant(&B_stream, peer_row, col);
                sh_push(&A_stream, row, position, sh_at(A_l1, 8192 * slot_3), sh_at(A_l1, 8192 * slot), 1, 8192);
                sh_push(&B_stream, position_2, col, sh_at(B_l1, 16384 * slot_3), sh_at(B_l1, 16384 * slot), 1, 16384);
                sh_pop(&A_stream, sh_at(A_l1, 8192 * slot_3), 1, 8192);
                sh_pop(&B_stream, sh_at(B_l1, 16384 * slot_3), 1, 16384);
            }
        }
        if ((t + 1) % 4 < 1) {
            const sh_int slot = (t + 1) % 2;
            sh_copy(sh_tile(A_l1, 8192 * slot, 128), in_A(&A, 4 * ((t + 1) / 4) + row, (col + row + t + 1) % 4, 0, 128),
                    64, 128);
        }
        if ((t + 1) % 4 < 1) {
            const sh_int slot = (t + 1) % 2;
            sh_copy(sh_tile(B_l1, 16384 * slot, 128), sh_tile(B_home, 16384 * ((t + 1) % 4), 128), 128, 128);
        }
        if (t % 4 < 3 && t >= 4) {
            const sh_int rows = sh_min(22, 152 - 22 * t);
            sh_copy(in_C(&C, row, col, 2816 * t - 11264, 128), sh_tile(C_l1, 2816 * t - 11264, 128), rows, 128);
        }
        if ((t + 1) % 4 == 0) {
            const sh_int slot = (t + 1) / 4;
            sh_clear(sh_at(C_l1, 8192 * slot), 8192);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 8192), sh_at(A_l1, 8192), sh_at(B_l1, 16384), 32, 128, 128);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 12288), sh_at(A_l1, 12288), sh_at(B_l1, 16384), 32, 128, 128);
    sh_wait_dma();
    sh_copy(in_C(&C, row + 4, col, 0, 128), sh_tile(C_l1, 8192, 128), 32, 128);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row + 4, col, 4096, 128), sh_tile(C_l1, 12288, 128), 32, 128);
    sh_wait_dma();
}
