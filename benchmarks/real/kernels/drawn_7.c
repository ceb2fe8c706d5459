/* gemm for softhier-4x4, K = 295, M = 354, N = 188. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 89x80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    if (block_0 % 2 == 0) return (sh_place){buffer, 28544 * block_0 + 7136 * block_1 + index, stride, 0};
    return (sh_place){buffer, 28544 * block_0 + 7136 * block_1 + index, stride, 1};
}

/* B lies in blocks of 80x47 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7552 * block_0 + 3776 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 89x47 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 8384 * block_0 + 4192 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 114176, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 30208, SH_SPREAD, 295424};
    static const sh_buffer C = {"C", SH_F16, 33536, SH_SPREAD, 228352};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 3 * 7120, SH_L1, 12480};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 3 * 3760, SH_L1, 55232};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4183, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    static const sh_stream A_onward = {"A_onward", .id = 2, .has_credits = 1};
    static const sh_stream B_onward = {"B_onward", .id = 3, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(89, 354 - 178 * (row / 2) - 89 * (row % 2));
    const sh_int count = 47 * length;
    sh_clear(sh_at(C_l1, 0), count);
    for (sh_int t = -2; t < 6; t++) {
        if (t >= 0) {
            const sh_int slot = sh_mod(t, 3);
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < col / 2 + row / 2 + 4 && t >= col / 2 + row / 2) {
                const sh_int depth = sh_max(0, sh_min(80, 80 * (col / 2) + 80 * (row / 2) + 295 - 80 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 7120 * slot), sh_at(B_l1, 3760 * slot), length, 47, depth);
            }
        }
        if (t < 5 && t >= -1) {
            const sh_int slot = sh_mod(t + 1, 3);
            const sh_int peer_row = 2 * (row / 2) + row % 2;
            const sh_int peer_col = 2 * (col / 2) + (col / 2 + row / 2 + row + t + 1) % 2;
            const sh_int length_2 = sh_max(0, sh_min(80, 80 * (col / 2) + 80 * (row / 2) + 215 - 80 * t));
            const sh_int peer_row_2 = 2 * (row / 2) + (col / 2 + row / 2 + col + t + 2) % 2;
            const sh_int peer_col_2 = 2 * (col / 2) + col % 2;
            sh_wait_dma();
            sh_wait_stream(&A_onward);
            if (col % 2 != (col / 2 + row / 2 + row + t + 1) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                sh_grant(&A_stream, peer_row, peer_col);
            }
            sh_wait_stream(&B_onward);
            if (row % 2 != (col / 2 + row / 2 + col + t + 2) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                sh_grant(&B_stream, peer_row_2, peer_col_2);
            }
            if (col % 2 == (col / 2 + row / 2 + row + t + 1) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                const sh_int count_2 = length_2 * length;
                sh_push_to_group(&A_stream, (sh_group){-1, -2}, sh_at(A_l1, 7120 * slot), count_2);
            }
            if (row % 2 == (col / 2 + row / 2 + col + t + 2) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                const sh_int count_2 = 47 * length_2;
                sh_push_to_group(&B_stream, (sh_group){-2, -1}, sh_at(B_l1, 3760 * slot), count_2);
            }
            if (col % 2 != (col / 2 + row / 2 + row + t + 1) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                const sh_int cols = length_2 * length;
                sh_pop(&A_stream, sh_at(A_l1, 7120 * slot), 1, cols);
            }
            if (row % 2 != (col / 2 + row / 2 + col + t + 2) % 2 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                const sh_int cols = 47 * length_2;
                sh_pop(&B_stream, sh_at(B_l1, 3760 * slot), 1, cols);
            }
            if (t < 4) {
                const sh_int slot_2 = sh_mod(t + 2, 3);
                const sh_int length_3 = sh_max(0, sh_min(80, 80 * (row / 2) + 215 - 80 * t));
                const sh_int length_4 = sh_max(0, sh_min(80, 80 * (col / 2) + 215 - 80 * t));
                if (col % 2 == (col / 2 + row / 2 + row + t) % 2 && col / 2 >= 1 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                    sh_grant(&A_onward, peer_row, col - 2);
                }
                if (row % 2 == (col / 2 + row / 2 + col + t + 1) % 2 && row / 2 >= 1 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                    sh_grant(&B_onward, row - 2, peer_col_2);
                }
                if (col % 2 == (col / 2 + row / 2 + row + t + 1) % 2 && col / 2 < 1 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                    const sh_int cols = length_3 * length;
                    sh_push(&A_onward, peer_row, col + 2, sh_at(A_l1, 7120 * slot_2), sh_at(A_l1, 7120 * slot), 1,
                            cols);
                }
                if (row % 2 == (col / 2 + row / 2 + col + t + 2) % 2 && row / 2 < 1 && t < col / 2 + row / 2 + 3 && t >= col / 2 + row / 2 - 1) {
                    const sh_int cols = 47 * length_4;
                    sh_push(&B_onward, row + 2, peer_col_2, sh_at(B_l1, 3760 * slot_2), sh_at(B_l1, 3760 * slot), 1,
                            cols);
                }
                if (col % 2 == (col / 2 + row / 2 + row + t) % 2 && col / 2 >= 1 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                    const sh_int cols = length_3 * length;
                    sh_pop(&A_onward, sh_at(A_l1, 7120 * slot_2), 1, cols);
                }
                if (row % 2 == (col / 2 + row / 2 + col + t + 1) % 2 && row / 2 >= 1 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                    const sh_int cols = 47 * length_4;
                    sh_pop(&B_onward, sh_at(B_l1, 3760 * slot_2), 1, cols);
                }
            }
        }
        if (t < 4) {
            const sh_int slot = sh_mod(t + 2, 3);
            if (col % 2 == (col / 2 + row / 2 + row + t + 2) % 2 && col / 2 == 0 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                const sh_int cols = sh_max(0, sh_min(80, 80 * (row / 2) + 135 - 80 * t));
                sh_copy(sh_tile(A_l1, 7120 * slot, cols), in_A(&A, 2 * (row / 2) + row % 2, t + 2 - row / 2, 0, 80),
                        length, cols);
            }
            if (row % 2 == (col / 2 + row / 2 + col + t + 3) % 2 && row / 2 == 0 && t < col / 2 + row / 2 + 2 && t >= col / 2 + row / 2 - 2) {
                const sh_int rows = sh_max(0, sh_min(80, 80 * (col / 2) + 135 - 80 * t));
                sh_copy(sh_tile(B_l1, 3760 * slot, 47), in_B(&B, t + 2 - col / 2, 2 * (col / 2) + col % 2, 0, 47), rows,
                        47);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, 2 * (row / 2) + row % 2, 2 * (col / 2) + col % 2, 0, 47), sh_tile(C_l1, 0, 47), length, 47);
    sh_wait_dma();
}
