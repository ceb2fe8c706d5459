/* gemm for softhier-4x4, K = 217, M = 223, N = 198. Every cluster runs this program. */
#include "softhier.h"

/* B lies in blocks of 109x50 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 21888 * block_0 + 5472 * block_1 + index, stride, 0};
}

/* C lies in blocks of 56x50 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 11264 * (block_0 / 2) + 2816 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 223 * 217, SH_HBM(1), 0};
    static const sh_buffer B = {"B", SH_F16, 43776, SH_SPREAD, 141888};
    static const sh_buffer C = {"C", SH_F16, 22528, SH_SPREAD, 96832};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 6104, SH_L1, 9728};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 5450, SH_L1, 34176};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 2800, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int length = sh_min(50, 198 - 50 * col);
    const sh_int length_2 = sh_min(56, 223 - 56 * row);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    for (sh_int t = -1; t < 2; t++) {
        if (t >= 0) {
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            const sh_int depth = sh_min(109, 217 - 109 * t);
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 6104 * t), sh_at(B_l1, 5450 * t), length_2, length, depth);
        }
        if (t < 1) {
            const sh_int peer_col = (row + t + 1) % 4;
            const sh_int length_3 = sh_min(109, 108 - 109 * t);
            const sh_int peer_row = (3 * t + col + 5) % 4;
            if (col == peer_col) {
                sh_copy(sh_tile(A_l1, 6104 * t + 6104, length_3), sh_tile(A, 12152 * row + 109 * t + 109, 217),
                        length_2, length_3);
            }
            if (row == peer_row) {
                sh_copy(sh_tile(B_l1, 5450 * t + 5450, length), in_B(&B, t + 1, col, 0, 50), length_3, length);
            }
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&A_stream, row, peer_col);
            }
            if (row != peer_row) {
                sh_grant(&B_stream, peer_row, col);
            }
            if (col == peer_col) {
                sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 6104 * t + 6104), length_2 * length_3);
            }
            if (row == peer_row) {
                sh_push_to_group(&B_stream, (sh_group){0, -1}, sh_at(B_l1, 5450 * t + 5450), length * length_3);
            }
            if (col != peer_col) {
                sh_pop(&A_stream, sh_at(A_l1, 6104 * t + 6104), 1, length_2 * length_3);
            }
            if (row != peer_row) {
                sh_pop(&B_stream, sh_at(B_l1, 5450 * t + 5450), 1, length * length_3);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 50), sh_tile(C_l1, 0, length), length_2, length);
    sh_wait_dma();
}
