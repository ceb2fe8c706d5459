/* gemm for softhier-4x4, K = 302, M = 229, N = 266. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 58x76 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 17664 * (block_0 / 2) + 4416 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 76x67 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 20480 * (block_0 / 2) + 5120 * block_1 + index, stride, block_0 % 2};
}

/* C lies in blocks of 58x67 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 15616 * (block_0 / 2) + 3904 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 35328, SH_SPREAD, 81920};
    static const sh_buffer B = {"B", SH_F16, 40960, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 31232, SH_SPREAD, 152576};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 4408, SH_L1, 11904};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 5092, SH_L1, 29568};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 3886, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int peer_col = (col + 1) % 4;
    const sh_int peer_row = (row + 1) % 4;
    const sh_int position = (col + 3) % 4;
    const sh_int position_2 = (row + 3) % 4;

    const sh_int length = sh_min(58, 229 - 58 * row);
    const sh_int length_2 = sh_min(67, 266 - 67 * col);
    sh_clear(sh_at(C_l1, 0), length * length_2);
    sh_wait_dma();
    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            const sh_int depth = sh_min(76, 302 - 76 * ((col + row + t) % 4));
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 4408 * slot), sh_at(B_l1, 5092 * slot), length, length_2, depth);
            if (t < 3) {
                const sh_int slot_2 = (t + 1) % 2;
                const sh_int length_3 = sh_min(76, 302 - 76 * ((col + row + t + 1) % 4));
                sh_grant(&A_stream, row, peer_col);
                sh_grant(&B_stream, peer_row, col);
                const sh_int cols = length * depth;
                sh_push(&A_stream, row, position, sh_at(A_l1, 4408 * slot_2), sh_at(A_l1, 4408 * slot), 1, cols);
                const sh_int cols_2 = length_2 * depth;
                sh_push(&B_stream, position_2, col, sh_at(B_l1, 5092 * slot_2), sh_at(B_l1, 5092 * slot), 1, cols_2);
                const sh_int cols_3 = length * length_3;
                sh_pop(&A_stream, sh_at(A_l1, 4408 * slot_2), 1, cols_3);
                const sh_int cols_4 = length_2 * length_3;
                sh_pop(&B_stream, sh_at(B_l1, 5092 * slot_2), 1, cols_4);
            }
        }
        if (t < 3) {
            if (t < 0) {
                const sh_int cols = sh_min(76, 302 - 76 * ((col + row + t + 1) % 4));
                sh_copy(sh_tile(A_l1, 4408 * t + 4408, cols), in_A(&A, row, (col + row + t + 1) % 4, 0, 76), length,
                        cols);
            }
            if (t < 0) {
                const sh_int rows = sh_min(76, 302 - 76 * ((col + row + t + 1) % 4));
                sh_copy(sh_tile(B_l1, 5092 * t + 5092, length_2), in_B(&B, (col + row + t + 1) % 4, col, 0, 67), rows,
                        length_2);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 67), sh_tile(C_l1, 0, length_2), length, length_2);
    sh_wait_dma();
}
