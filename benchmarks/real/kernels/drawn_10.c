/* gemm for softhier-4x4, K = 366, M = 144, N = 382. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 36x64 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 13824 * block_0 + 2304 * block_1 + index, stride, 0};
}

/* B lies in blocks of 64x96 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 24576 * block_0 + 6144 * block_1 + index, stride, 1};
}

/* C lies in blocks of 36x96 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 6912 * block_0 + 3456 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 55296, SH_SPREAD, 350208};
    static const sh_buffer B = {"B", SH_F16, 147456, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 27648, SH_SPREAD, 294912};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 2304, SH_L1, 11008};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 6144, SH_L1, 20224};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 3456, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(96, 382 - 96 * col);
    sh_clear(sh_at(C_l1, 0), 36 * length);
    sh_wait_dma();
    for (sh_int t = -1; t < 12; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < col + row + 6 && t >= col + row) {
                const sh_int depth = sh_max(0, sh_min(64, 64 * col + 64 * row + 366 - 64 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 2304 * slot), sh_at(B_l1, 6144 * slot), 36, length, depth);
            }
            if (t < 11) {
                const sh_int slot_2 = (t + 1) % 2;
                const sh_int length_2 = sh_max(0, sh_min(64, 64 * col + 64 * row + 302 - 64 * t));
                const sh_int length_3 = sh_max(0, sh_min(64, 64 * col + 64 * row + 366 - 64 * t));
                if (col >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_grant(&A_stream, row, col - 1);
                }
                if (row >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_grant(&B_stream, row - 1, col);
                }
                if (col < 3 && t < col + row + 6 && t >= col + row) {
                    sh_push(&A_stream, row, col + 1, sh_at(A_l1, 2304 * slot_2), sh_at(A_l1, 2304 * slot), 1,
                            36 * length_3);
                }
                if (row < 3 && t < col + row + 6 && t >= col + row) {
                    sh_push(&B_stream, row + 1, col, sh_at(B_l1, 6144 * slot_2), sh_at(B_l1, 6144 * slot), 1,
                            length_3 * length);
                }
                if (col >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_pop(&A_stream, sh_at(A_l1, 2304 * slot_2), 1, 36 * length_2);
                }
                if (row >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_pop(&B_stream, sh_at(B_l1, 6144 * slot_2), 1, length_2 * length);
                }
            }
        }
        if (t < 11) {
            const sh_int slot = (t + 1) % 2;
            if (col == 0 && t < col + row + 5 && t >= col + row - 1) {
                const sh_int cols = sh_max(0, sh_min(64, 64 * col + 64 * row + 302 - 64 * t));
                sh_copy(sh_tile(A_l1, 2304 * slot, cols), in_A(&A, row, t + 1 - col - row, 0, 64), 36, cols);
            }
            if (row == 0 && t < col + row + 5 && t >= col + row - 1) {
                const sh_int rows = sh_max(0, sh_min(64, 64 * col + 64 * row + 302 - 64 * t));
                sh_copy(sh_tile(B_l1, 6144 * slot, length), in_B(&B, t + 1 - col - row, col, 0, 96), rows, length);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 96), sh_tile(C_l1, 0, length), 36, length);
    sh_wait_dma();
}
