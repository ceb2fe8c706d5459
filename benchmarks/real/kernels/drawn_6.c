/* gemm for softhier-4x4, K = 129, M = 101, N = 243. Every cluster runs this program. */
#include "softhier.h"

/* B lies in blocks of 129x61 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7872 * block_1 + index, stride, 0};
}

/* C lies in blocks of 26x61 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 6400 * (block_0 / 2) + 1600 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 101 * 129, SH_HBM(1), 88576};
    static const sh_buffer B = {"B", SH_F16, 31488, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 12800, SH_SPREAD, 62976};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 7869, SH_L1, 4096};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 3354, SH_L1, 19840};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 1586, SH_L1, 26560};
    static const sh_stream B_stream = {"B_stream", .id = 0, .has_credits = 1};
    static const sh_stream A_stream = {"A_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = (col + 2) % 4;

    const sh_int length = sh_min(61, 243 - 61 * col);
    const sh_int length_2 = sh_min(26, 101 - 26 * row);
    if (row == position) {
        sh_copy(sh_tile(B_l1, 0, length), in_B(&B, col, 0, 61), 129, length);
    }
    if (col == row) {
        sh_copy(sh_tile(A_l1, 0, 129), sh_tile(A, 3354 * row, 129), length_2, 129);
    }
    if (row != position) {
        sh_grant(&B_stream, position, col);
    }
    if (col != row) {
        sh_grant(&A_stream, row, row);
    }
    sh_wait_dma();
    if (row == position) {
        sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 0), 129 * length);
    }
    if (col == row) {
        sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 0), 129 * length_2);
    }
    if (row != position) {
        sh_pop(&B_stream, sh_at(B_l1, 0), 1, 129 * length);
    }
    if (col != row) {
        sh_pop(&A_stream, sh_at(A_l1, 0), 1, 129 * length_2);
    }
    sh_clear(sh_at(C_l1, 0), length_2 * length);
    sh_wait_dma();
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 0), sh_at(B_l1, 0), length_2, length, 129);
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 61), sh_tile(C_l1, 0, length), length_2, length);
    sh_wait_dma();
}
