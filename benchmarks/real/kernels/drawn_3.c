/* gemm for softhier-4x4, K = 671, M = 249, N = 343. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 64x96 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 43008 * block_0 + 6144 * block_1 + index, stride, 0};
}

/* B lies in blocks of 96x86 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 33024 * block_0 + 8256 * block_1 + index, stride, 1};
}

/* C lies in blocks of 64x86 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 22016 * (block_0 / 2) + 5504 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 172032, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 231168, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 44032, SH_SPREAD, 462336};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 6144, SH_L1, 15104};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 8256, SH_L1, 39680};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 5504, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(64, 249 - 64 * row);
    const sh_int length_2 = sh_min(86, 343 - 86 * col);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    sh_wait_dma();
    for (sh_int t = -1; t < 13; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < col + row + 7 && t >= col + row) {
                const sh_int depth = sh_max(0, sh_min(96, 96 * col + 96 * row + 671 - 96 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 6144 * slot), sh_at(B_l1, 8256 * slot), length, length_2, depth);
            }
            if (t < 12) {
                const sh_int slot_2 = (t + 1) % 2;
                const sh_int length_3 = sh_max(0, sh_min(96, 96 * col + 96 * row + 575 - 96 * t));
                const sh_int length_4 = sh_max(0, sh_min(96, 96 * col + 96 * row + 671 - 96 * t));
                if (col >= 1 && t < col + row + 6 && t >= col + row - 1) {
                    sh_grant(&A_stream, row, col - 1);
                }
                if (row >= 1 && t < col + row + 6 && t >= col + row - 1) {
                    sh_grant(&B_stream, row - 1, col);
                }
                if (col < 3 && t < col + row + 7 && t >= col + row) {
                    sh_push(&A_stream, row, col + 1, sh_at(A_l1, 6144 * slot_2), sh_at(A_l1, 6144 * slot), 1,
                            length_4 * length);
                }
                if (row < 3 && t < col + row + 7 && t >= col + row) {
                    sh_push(&B_stream, row + 1, col, sh_at(B_l1, 8256 * slot_2), sh_at(B_l1, 8256 * slot), 1,
                            length_4 * length_2);
                }
                if (col >= 1 && t < col + row + 6 && t >= col + row - 1) {
                    sh_pop(&A_stream, sh_at(A_l1, 6144 * slot_2), 1, length_3 * length);
                }
                if (row >= 1 && t < col + row + 6 && t >= col + row - 1) {
                    sh_pop(&B_stream, sh_at(B_l1, 8256 * slot_2), 1, length_3 * length_2);
                }
            }
        }
        if (t < 12) {
            const sh_int slot = (t + 1) % 2;
            if (col == 0 && t < col + row + 6 && t >= col + row - 1) {
                const sh_int cols = sh_max(0, sh_min(96, 96 * col + 96 * row + 575 - 96 * t));
                sh_copy(sh_tile(A_l1, 6144 * slot, cols), in_A(&A, row, t + 1 - col - row, 0, 96), length, cols);
            }
            if (row == 0 && t < col + row + 6 && t >= col + row - 1) {
                const sh_int rows = sh_max(0, sh_min(96, 96 * col + 96 * row + 575 - 96 * t));
                sh_copy(sh_tile(B_l1, 8256 * slot, length_2), in_B(&B, t + 1 - col - row, col, 0, 86), rows, length_2);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 86), sh_tile(C_l1, 0, length_2), length, length_2);
    sh_wait_dma();
}
