/* gemm for softhier-4x4, K = 1024, M = 1024, N = 1024. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 128x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 131072 * (block_0 / 2) + 16384 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 128x256 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 65536 * block_0 + 32768 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 128x256 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 65536 * block_0 + 32768 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 524288, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 524288, SH_SPREAD, 1048576};
    static const sh_buffer C = {"C", SH_F16, 524288, SH_SPREAD, 2097152};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 16384, SH_L1, 135168};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 32768, SH_L1, 200704};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 2 * 32768, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    for (sh_int t = -1; t < 15; t++) {
        const sh_int slot = (t + 1) % 2;
        const sh_int peer_col = (row + t + 1) % 4;
        const sh_int peer_row = (3 * t + col + 5) % 4;
        if (t >= 0) {
            const sh_int slot_2 = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            const sh_int slot_3 = t / 8;
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 32768 * slot_3), sh_at(A_l1, 16384 * slot_2), sh_at(B_l1, 32768 * slot_2), 128, 256,
                      128);
        }
        if (col == peer_col) {
            sh_copy(sh_tile(A_l1, 16384 * slot, 128), in_A(&A, 4 * ((t + 1) / 8) + row, (t + 1) % 8, 0, 128), 128, 128);
        }
        if (row == peer_row) {
            sh_copy(sh_tile(B_l1, 32768 * slot, 256), in_B(&B, (t + 1) % 8, col, 0, 256), 128, 256);
        }
        sh_wait_dma();
        if (col != peer_col) {
            sh_grant(&A_stream, row, peer_col);
        }
        if (row != peer_row) {
            sh_grant(&B_stream, peer_row, col);
        }
        if (col == peer_col) {
            sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 16384 * slot), 16384);
        }
        if (row == peer_row) {
            sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 32768 * slot), 32768);
        }
        if (col != peer_col) {
            sh_pop(&A_stream, sh_at(A_l1, 16384 * slot), 1, 16384);
        }
        if (row != peer_row) {
            sh_pop(&B_stream, sh_at(B_l1, 32768 * slot), 1, 32768);
        }
        if (t % 8 < 7 && t >= 8) {
            const sh_int rows = sh_min(19, 280 - 19 * t);
            sh_copy(in_C(&C, row, col, 4864 * t - 38912, 256), sh_tile(C_l1, 4864 * t - 38912, 256), rows, 256);
        }
        if ((t + 1) % 8 == 0) {
            const sh_int slot_2 = (t + 1) / 8;
            sh_clear(sh_at(C_l1, 32768 * slot_2), 32768);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 32768), sh_at(A_l1, 16384), sh_at(B_l1, 32768), 32, 256, 128);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 40960), sh_at(A_l1, 20480), sh_at(B_l1, 32768), 32, 256, 128);
    sh_wait_dma();
    sh_copy(in_C(&C, row + 4, col, 0, 256), sh_tile(C_l1, 32768, 256), 32, 256);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 49152), sh_at(A_l1, 24576), sh_at(B_l1, 32768), 32, 256, 128);
    sh_wait_dma();
    sh_copy(in_C(&C, row + 4, col, 8192, 256), sh_tile(C_l1, 40960, 256), 32, 256);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 57344), sh_at(A_l1, 28672), sh_at(B_l1, 32768), 32, 256, 128);
    sh_wait_dma();
    sh_copy(in_C(&C, row + 4, col, 16384, 256), sh_tile(C_l1, 49152, 256), 32, 256);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row + 4, col, 24576, 256), sh_tile(C_l1, 57344, 256), 32, 256);
    sh_wait_dma();
}
