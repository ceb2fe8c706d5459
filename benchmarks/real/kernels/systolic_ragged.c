/* gemm for softhier-4x4, K = 389, M = 301, N = 257. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 76x80 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 30400 * block_0 + 6080 * block_1 + index, stride, 0};
}

/* B lies in blocks of 80x65 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 20864 * block_0 + 5216 * block_1 + index, stride, 1};
}

/* C lies in blocks of 76x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 19840 * (block_0 / 2) + 4960 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 121600, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 104320, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 39680, SH_SPREAD, 243200};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 6080, SH_L1, 14016};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 5200, SH_L1, 38336};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4940, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(65, 257 - 65 * col);
    const sh_int length_2 = sh_min(76, 301 - 76 * row);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    sh_wait_dma();
    for (sh_int t = -1; t < 11; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < col + row + 5 && t >= col + row) {
                const sh_int depth = sh_max(0, sh_min(80, 80 * col + 80 * row + 389 - 80 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 6080 * slot), sh_at(B_l1, 5200 * slot), length_2, length, depth);
            }
            if (t < 10) {
                const sh_int slot_2 = (t + 1) % 2;
                const sh_int length_3 = sh_max(0, sh_min(80, 80 * col + 80 * row + 309 - 80 * t));
                const sh_int length_4 = sh_max(0, sh_min(80, 80 * col + 80 * row + 389 - 80 * t));
                if (col >= 1 && t < col + row + 4 && t >= col + row - 1) {
                    sh_grant(&A_stream, row, col - 1);
                }
                if (row >= 1 && t < col + row + 4 && t >= col + row - 1) {
                    sh_grant(&B_stream, row - 1, col);
                }
                if (col < 3 && t < col + row + 5 && t >= col + row) {
                    sh_push(&A_stream, row, col + 1, sh_at(A_l1, 6080 * slot_2), sh_at(A_l1, 6080 * slot), 1,
                            length_4 * length_2);
                }
                if (row < 3 && t < col + row + 5 && t >= col + row) {
                    sh_push(&B_stream, row + 1, col, sh_at(B_l1, 5200 * slot_2), sh_at(B_l1, 5200 * slot), 1,
                            length_4 * length);
                }
                if (col >= 1 && t < col + row + 4 && t >= col + row - 1) {
                    sh_pop(&A_stream, sh_at(A_l1, 6080 * slot_2), 1, length_3 * length_2);
                }
                if (row >= 1 && t < col + row + 4 && t >= col + row - 1) {
                    sh_pop(&B_stream, sh_at(B_l1, 5200 * slot_2), 1, length_3 * length);
                }
            }
        }
        if (t < 10) {
            const sh_int slot = (t + 1) % 2;
            if (col == 0 && t < col + row + 4 && t >= col + row - 1) {
                const sh_int cols = sh_max(0, sh_min(80, 80 * col + 80 * row + 309 - 80 * t));
                sh_copy(sh_tile(A_l1, 6080 * slot, cols), in_A(&A, row, t + 1 - col - row, 0, 80), length_2, cols);
            }
            if (row == 0 && t < col + row + 4 && t >= col + row - 1) {
                const sh_int rows = sh_max(0, sh_min(80, 80 * col + 80 * row + 309 - 80 * t));
                sh_copy(sh_tile(B_l1, 5200 * slot, length), in_B(&B, t + 1 - col - row, col, 0, 65), rows, length);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 65), sh_tile(C_l1, 0, length), length_2, length);
    sh_wait_dma();
}
