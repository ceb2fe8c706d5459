/* gemm for softhier-4x4, K = 512, M = 512, N = 512. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 128x96 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 73728 * block_0 + 12288 * block_1 + index, stride, 0};
}

/* B lies in blocks of 96x128 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 49152 * block_0 + 12288 * block_1 + index, stride, 1};
}

/* C lies in blocks of 128x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32768 * block_0 + 16384 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 294912, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 294912, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 131072, SH_SPREAD, 589824};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 12288, SH_L1, 36864};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 12288, SH_L1, 86016};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 16384, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(C_l1, 0), 16384);
    sh_wait_dma();
    for (sh_int t = -1; t < 12; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < col + row + 6 && t >= col + row) {
                const sh_int depth = sh_max(0, sh_min(96, 96 * col + 96 * row + 512 - 96 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 12288 * slot), sh_at(B_l1, 12288 * slot), 128, 128, depth);
            }
            if (t < 11) {
                const sh_int slot_2 = (t + 1) % 2;
                const sh_int length = sh_max(0, sh_min(96, 96 * col + 96 * row + 416 - 96 * t));
                const sh_int length_2 = sh_max(0, sh_min(96, 96 * col + 96 * row + 512 - 96 * t));
                if (col >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_grant(&A_stream, row, col - 1);
                }
                if (row >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_grant(&B_stream, row - 1, col);
                }
                if (col < 3 && t < col + row + 6 && t >= col + row) {
                    sh_push(&A_stream, row, col + 1, sh_at(A_l1, 12288 * slot_2), sh_at(A_l1, 12288 * slot), 1,
                            128 * length_2);
                }
                if (row < 3 && t < col + row + 6 && t >= col + row) {
                    sh_push(&B_stream, row + 1, col, sh_at(B_l1, 12288 * slot_2), sh_at(B_l1, 12288 * slot), 1,
                            128 * length_2);
                }
                if (col >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_pop(&A_stream, sh_at(A_l1, 12288 * slot_2), 1, 128 * length);
                }
                if (row >= 1 && t < col + row + 5 && t >= col + row - 1) {
                    sh_pop(&B_stream, sh_at(B_l1, 12288 * slot_2), 1, 128 * length);
                }
            }
        }
        if (t < 11) {
            const sh_int slot = (t + 1) % 2;
            if (col == 0 && t < col + row + 5 && t >= col + row - 1) {
                const sh_int cols = sh_max(0, sh_min(96, 96 * col + 96 * row + 416 - 96 * t));
                sh_copy(sh_tile(A_l1, 12288 * slot, cols), in_A(&A, row, t + 1 - col - row, 0, 96), 128, cols);
            }
            if (row == 0 && t < col + row + 5 && t >= col + row - 1) {
                const sh_int rows = sh_max(0, sh_min(96, 96 * col + 96 * row + 416 - 96 * t));
                sh_copy(sh_tile(B_l1, 12288 * slot, 128), in_B(&B, t + 1 - col - row, col, 0, 128), rows, 128);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 128), sh_tile(C_l1, 0, 128), 128, 128);
    sh_wait_dma();
}
