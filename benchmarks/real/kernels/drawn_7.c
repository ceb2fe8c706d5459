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
    const sh_int position = row / 2;
    const sh_int position_2 = row % 2;
    const sh_int position_3 = col / 2;
    const sh_int position_4 = col % 2;
    const sh_int peer_row = 2 * position + position_2;
    const sh_int peer_col = 2 * position_3 + position_4;

    const sh_int length = sh_min(89, 354 - 178 * position - 89 * position_2);
    const sh_int count = 47 * length;
    sh_clear(sh_at(C_l1, 0), count);
    for (sh_int t = -1; t < 6; t++) {
        if (t >= 0) {
            const sh_int slot = sh_mod(t, 3);
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            if (t < position_3 + position + 4 && t >= position_3 + position) {
                const sh_int depth = sh_max(0, sh_min(80, 80 * position_3 + 80 * position + 295 - 80 * t));
                /* C[:] = A @ B */
                sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 7120 * slot), sh_at(B_l1, 3760 * slot), length, 47, depth);
            }
        }
        if (t < 5) {
            const sh_int slot = sh_mod(t + 1, 3);
            const sh_int peer_col_2 = 2 * position_3 + (position_3 + position + row + t + 1) % 2;
            const sh_int length_2 = sh_max(0, sh_min(80, 80 * position_3 + 80 * position + 215 - 80 * t));
            const sh_int peer_row_2 = 2 * position + (position_3 + position + col + t + 2) % 2;
            if (position_3 == 0 && position_4 == (position_3 + position + row + t + 1) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int cols = sh_max(0, sh_min(80, 80 * position + 215 - 80 * t));
                sh_copy(sh_tile(A_l1, 7120 * slot, cols), in_A(&A, peer_row, t + 1 - position, 0, 80), length, cols);
            }
            if (position == 0 && position_2 == (position_3 + position + col + t + 2) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int rows = sh_max(0, sh_min(80, 80 * position_3 + 215 - 80 * t));
                sh_copy(sh_tile(B_l1, 3760 * slot, 47), in_B(&B, t + 1 - position_3, peer_col, 0, 47), rows, 47);
            }
            sh_wait_dma();
            sh_wait_stream(&A_onward);
            if (position_4 != (position_3 + position + row + t + 1) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                sh_grant(&A_stream, peer_row, peer_col_2);
            }
            sh_wait_stream(&B_onward);
            if (position_2 != (position_3 + position + col + t + 2) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                sh_grant(&B_stream, peer_row_2, peer_col);
            }
            if (position_4 == (position_3 + position + row + t + 1) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int count_2 = length_2 * length;
                sh_push_to_group(&A_stream, (sh_group){-1, -2}, sh_at(A_l1, 7120 * slot), count_2);
            }
            if (position_2 == (position_3 + position + col + t + 2) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int count_2 = 47 * length_2;
                sh_push_to_group(&B_stream, (sh_group){-2, -1}, sh_at(B_l1, 3760 * slot), count_2);
            }
            if (position_4 != (position_3 + position + row + t + 1) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int cols = length_2 * length;
                sh_pop(&A_stream, sh_at(A_l1, 7120 * slot), 1, cols);
            }
            if (position_2 != (position_3 + position + col + t + 2) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                const sh_int cols = 47 * length_2;
                sh_pop(&B_stream, sh_at(B_l1, 3760 * slot), 1, cols);
            }
            if (t < 4) {
                const sh_int slot_2 = sh_mod(t + 2, 3);
                const sh_int length_3 = sh_max(0, sh_min(80, 80 * position + 215 - 80 * t));
                const sh_int length_4 = sh_max(0, sh_min(80, 80 * position_3 + 215 - 80 * t));
                if (position_3 >= 1 && position_4 == (position_3 + position + row + t) % 2 && t < position_3 + position + 2 && t >= position_3 + position - 2) {
                    sh_grant(&A_onward, peer_row, col - 2);
                }
                if (position >= 1 && position_2 == (position_3 + position + col + t + 1) % 2 && t < position_3 + position + 2 && t >= position_3 + position - 2) {
                    sh_grant(&B_onward, row - 2, peer_col);
                }
                sh_wait_stream(&A_stream);
                if (position_3 < 1 && position_4 == (position_3 + position + row + t + 1) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                    const sh_int cols = length_3 * length;
                    sh_push(&A_onward, peer_row, col + 2, sh_at(A_l1, 7120 * slot_2), sh_at(A_l1, 7120 * slot), 1,
                            cols);
                }
                sh_wait_stream(&B_stream);
                if (position < 1 && position_2 == (position_3 + position + col + t + 2) % 2 && t < position_3 + position + 3 && t >= position_3 + position - 1) {
                    const sh_int cols = 47 * length_4;
                    sh_push(&B_onward, row + 2, peer_col, sh_at(B_l1, 3760 * slot_2), sh_at(B_l1, 3760 * slot), 1,
                            cols);
                }
                if (position_3 >= 1 && position_4 == (position_3 + position + row + t) % 2 && t < position_3 + position + 2 && t >= position_3 + position - 2) {
                    const sh_int cols = length_3 * length;
                    sh_pop(&A_onward, sh_at(A_l1, 7120 * slot_2), 1, cols);
                }
                if (position >= 1 && position_2 == (position_3 + position + col + t + 1) % 2 && t < position_3 + position + 2 && t >= position_3 + position - 2) {
                    const sh_int cols = 47 * length_4;
                    sh_pop(&B_onward, sh_at(B_l1, 3760 * slot_2), 1, cols);
                }
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, peer_row, peer_col, 0, 47), sh_tile(C_l1, 0, 47), length, 47);
    sh_wait_dma();
}
