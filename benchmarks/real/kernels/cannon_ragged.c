/* gemm for softhier-4x4, K = 389, M = 301, N = 257. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 76x98 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 29824 * (block_0 / 2) + 7456 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 98x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 25600 * (block_0 % 2) + 6400 * block_1 + index, stride, block_0 / 2};
}

/* C lies in blocks of 76x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 19840 * (block_0 / 2) + 4960 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 59648, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 51200, SH_SPREAD, 119296};
    static const sh_buffer C = {"C", SH_F16, 39680, SH_SPREAD, 221696};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 7448, SH_L1, 14016};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 6370, SH_L1, 43840};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4940, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int peer_col = (col + 1) % 4;
    const sh_int peer_row = (row + 1) % 4;
    const sh_int position = (col + 3) % 4;
    const sh_int position_2 = (row + 3) % 4;
    const sh_int position_3 = (col + row + 3) % 4;

    const sh_int length = sh_min(65, 257 - 65 * col);
    const sh_int length_2 = sh_min(76, 301 - 76 * row);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    sh_wait_dma();
    for (sh_int t = -1; t < 3; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            const sh_int slot_2 = (t + 1) % 2;
            const sh_int length_3 = sh_min(98, 389 - 98 * ((col + row + t + 1) % 4));
            const sh_int length_4 = sh_min(98, 389 - 98 * ((col + row + t) % 4));
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 7448 * slot), sh_at(B_l1, 6370 * slot), length_2, length, length_4);
            sh_grant(&A_stream, row, peer_col);
            sh_grant(&B_stream, peer_row, col);
            const sh_int cols = length_2 * length_4;
            sh_push(&A_stream, row, position, sh_at(A_l1, 7448 * slot_2), sh_at(A_l1, 7448 * slot), 1, cols);
            const sh_int cols_2 = length * length_4;
            sh_push(&B_stream, position_2, col, sh_at(B_l1, 6370 * slot_2), sh_at(B_l1, 6370 * slot), 1, cols_2);
            const sh_int cols_3 = length_2 * length_3;
            sh_pop(&A_stream, sh_at(A_l1, 7448 * slot_2), 1, cols_3);
            const sh_int cols_4 = length * length_3;
            sh_pop(&B_stream, sh_at(B_l1, 6370 * slot_2), 1, cols_4);
        }
        if (t < 0) {
            const sh_int cols = sh_min(98, 389 - 98 * ((col + row + t + 1) % 4));
            sh_copy(sh_tile(A_l1, 7448 * t + 7448, cols), in_A(&A, row, (col + row + t + 1) % 4, 0, 98), length_2,
                    cols);
        }
        if (t < 0) {
            const sh_int rows = sh_min(98, 389 - 98 * ((col + row + t + 1) % 4));
            sh_copy(sh_tile(B_l1, 6370 * t + 6370, length), in_B(&B, (col + row + t + 1) % 4, col, 0, 65), rows,
                    length);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    const sh_int depth = sh_min(98, 389 - 98 * position_3);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 7448), sh_at(B_l1, 6370), 64, length, depth);
    sh_wait_mmu();
    const sh_int rows = sh_min(12, 237 - 76 * row);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 64 * length), sh_at(A_l1, 64 * depth + 7448), sh_at(B_l1, 6370), rows, length, depth);
    sh_copy(in_C(&C, row, col, 0, 65), sh_tile(C_l1, 0, length), 64, length);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 4160, 65), sh_tile(C_l1, 64 * length, length), rows, length);
    sh_wait_dma();
}
