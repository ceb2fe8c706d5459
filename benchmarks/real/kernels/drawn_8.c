/* gemm for softhier-4x4, K = 287, M = 359, N = 298. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 90x72 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 25984 * (block_0 / 2) + 6496 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 72x75 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 21632 * (block_0 / 2) + 5408 * block_1 + index, stride, block_0 % 2};
}

/* C lies in blocks of 90x75 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 27008 * (block_0 / 2) + 6752 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 51968, SH_SPREAD, 108032};
    static const sh_buffer B = {"B", SH_F16, 43264, SH_SPREAD, 211968};
    static const sh_buffer C = {"C", SH_F16, 54016, SH_SPREAD, 0};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 6480, SH_L1, 17600};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 5400, SH_L1, 43520};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 6750, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int peer_col = (col + 1) % 4;
    const sh_int peer_row = (row + 1) % 4;
    const sh_int position = (col + 3) % 4;
    const sh_int position_2 = (row + 3) % 4;
    const sh_int position_3 = (col + row + 3) % 4;

    const sh_int length = sh_min(75, 298 - 75 * col);
    const sh_int length_2 = sh_min(90, 359 - 90 * row);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    sh_wait_dma();
    for (sh_int t = -1; t < 3; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            const sh_int slot_2 = (t + 1) % 2;
            const sh_int length_3 = sh_min(72, 287 - 72 * ((col + row + t + 1) % 4));
            const sh_int length_4 = sh_min(72, 287 - 72 * ((col + row + t) % 4));
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 6480 * slot), sh_at(B_l1, 5400 * slot), length_2, length, length_4);
            sh_grant(&A_stream, row, peer_col);
            sh_grant(&B_stream, peer_row, col);
            const sh_int cols = length_4 * length_2;
            sh_push(&A_stream, row, position, sh_at(A_l1, 6480 * slot_2), sh_at(A_l1, 6480 * slot), 1, cols);
            const sh_int cols_2 = length_4 * length;
            sh_push(&B_stream, position_2, col, sh_at(B_l1, 5400 * slot_2), sh_at(B_l1, 5400 * slot), 1, cols_2);
            const sh_int cols_3 = length_3 * length_2;
            sh_pop(&A_stream, sh_at(A_l1, 6480 * slot_2), 1, cols_3);
            const sh_int cols_4 = length_3 * length;
            sh_pop(&B_stream, sh_at(B_l1, 5400 * slot_2), 1, cols_4);
        }
        if (t < 0) {
            const sh_int cols = sh_min(72, 287 - 72 * ((col + row + t + 1) % 4));
            sh_copy(sh_tile(A_l1, 6480 * t + 6480, cols), in_A(&A, row, (col + row + t + 1) % 4, 0, 72), length_2,
                    cols);
        }
        if (t < 0) {
            const sh_int rows = sh_min(72, 287 - 72 * ((col + row + t + 1) % 4));
            sh_copy(sh_tile(B_l1, 5400 * t + 5400, length), in_B(&B, (col + row + t + 1) % 4, col, 0, 75), rows,
                    length);
        }
    }
    sh_wait_stream(&A_stream);
    sh_wait_stream(&B_stream);
    sh_wait_mmu();
    const sh_int depth = sh_min(72, 287 - 72 * position_3);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 6480), sh_at(B_l1, 5400), 64, length, depth);
    sh_wait_mmu();
    const sh_int rows = sh_min(26, 295 - 90 * row);
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 64 * length), sh_at(A_l1, 64 * depth + 6480), sh_at(B_l1, 5400), rows, length, depth);
    sh_copy(in_C(&C, row, col, 0, 75), sh_tile(C_l1, 0, length), 64, length);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 4800, 75), sh_tile(C_l1, 64 * length, length), rows, length);
    sh_wait_dma();
}
