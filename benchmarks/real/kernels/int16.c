/* integer_gemm for softhier-4x4, K = 250, M = 200, N = 190. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 25x125 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 6272 * block_0 + 3136 * block_1 + index, stride, 1};
}

/* B lies in blocks of 125x95 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 23808 * block_0 + 11904 * block_1 + index, stride, 0};
}

/* C lies in blocks of 25x95 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4800 * (block_0 / 2) + 2400 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_I16, 50176, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_I16, 47616, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_I16, 19200, SH_SPREAD, 100352};
    static const sh_buffer A_l1 = {"A_l1", SH_I16, 2 * 3125, SH_L1, 8896};
    static const sh_buffer B_l1 = {"B_l1", SH_I16, 2 * 11875, SH_L1, 21440};
    static const sh_buffer C_l1 = {"C_l1", SH_I16, 2375, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = col % 2;
    const sh_int position_2 = col / 2;

    sh_clear(sh_at(C_l1, 0), 2375);
    for (sh_int t = -1; t < 2; t++) {
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 3125 * t), sh_at(B_l1, 11875 * t), 25, 95, 125);
        }
        if (t < 1) {
            const sh_int peer_row = (4 * row + 2 * position_2 + (position_2 + t + 1) % 2) / 4;
            const sh_int peer_col = 2 * position_2 + (position_2 + t + 1) % 2;
            const sh_int peer_row_2 = (2 * ((7 * t + position + 11) % 8) + position) / 4;
            const sh_int peer_col_2 = (3 * position + 2 * t + 2) % 4;
            if (position == (position_2 + t + 1) % 2) {
                sh_copy(sh_tile(A_l1, 3125 * t + 3125, 125), in_A(&A, 2 * row + position_2, t + 1, 0, 125), 25, 125);
            }
            if (2 * row + position_2 == (7 * t + position + 11) % 8) {
                sh_copy(sh_tile(B_l1, 11875 * t + 11875, 95), in_B(&B, t + 1, position, 0, 95), 125, 95);
            }
            sh_wait_dma();
            if (position != (position_2 + t + 1) % 2) {
                sh_grant(&A_stream, peer_row, peer_col);
            }
            if (2 * row + position_2 != (7 * t + position + 11) % 8) {
                sh_grant(&B_stream, peer_row_2, peer_col_2);
            }
            if (position == (position_2 + t + 1) % 2) {
                sh_push_to_group(&A_stream, (sh_group){-1, -2}, sh_at(A_l1, 3125 * t + 3125), 3125);
            }
            if (2 * row + position_2 == (7 * t + position + 11) % 8) {
                sh_push_to_group(&B_stream, (sh_group){0, -3}, sh_at(B_l1, 11875 * t + 11875), 11875);
            }
            if (position != (position_2 + t + 1) % 2) {
                sh_pop(&A_stream, sh_at(A_l1, 3125 * t + 3125), 1, 3125);
            }
            if (2 * row + position_2 != (7 * t + position + 11) % 8) {
                sh_pop(&B_stream, sh_at(B_l1, 11875 * t + 11875), 1, 11875);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, 2 * row + position_2, position, 0, 95), sh_tile(C_l1, 0, 95), 25, 95);
    sh_wait_dma();
}
