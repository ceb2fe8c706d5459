/* gemm for softhier-4x4, K = 2048, M = 64, N = 2048. Every cluster runs this program. */
#include "softhier.h"

/* B lies in blocks of 208x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 212992 * block_0 + 53248 * (block_1 / 4) + 26624 * (block_1 % 2) + index, stride, (block_1 / 2) % 2};
}

/* C lies in blocks of 64x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 16384 * (block_1 / 4) + 8192 * (block_1 % 2) + index, stride, (block_1 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 64 * 2048, SH_HBM(1), 4259840};
    static const sh_buffer B = {"B", SH_F16, 2129920, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 65536, SH_SPREAD, 4521984};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 13312, SH_L1, 20480};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 26624, SH_L1, 73728};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 8192, SH_L1, 4096};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(C_l1, 0), 8192);
    for (sh_int t = -1; t < 9; t++) {
        const sh_int slot = (t + 1) % 2;
        const sh_int peer_row = (t + 1) / 4;
        const sh_int peer_col = (t + 1) % 4;
        const sh_int length = sh_min(208, 1840 - 208 * t);
        if (t >= 0) {
            const sh_int slot_2 = t % 2;
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 13312 * slot_2), sh_at(B_l1, 26624 * slot_2), 64, 128, 208);
        }
        if (4 * row + col == t + 1) {
            sh_copy(sh_tile(A_l1, 13312 * slot, length), sh_tile(A, 208 * t + 208, 2048), 64, length);
        }
        sh_wait_dma();
        if (4 * row + col != t + 1) {
            sh_grant(&A_stream, peer_row, peer_col);
        }
        if (4 * row + col == t + 1) {
            sh_push_to_group(&A_stream, (sh_group){0, 0}, sh_at(A_l1, 13312 * slot), 64 * length);
        }
        if (4 * row + col != t + 1) {
            sh_pop(&A_stream, sh_at(A_l1, 13312 * slot), 1, 64 * length);
        }
        sh_copy(sh_tile(B_l1, 26624 * slot, 128), in_B(&B, t + 1, 4 * row + col, 0, 128), length, 128);
    }
    sh_wait_dma();
    sh_wait_stream(&A_stream);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 13312), sh_at(B_l1, 26624), 32, 128, 176);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 4096), sh_at(A_l1, 18944), sh_at(B_l1, 26624), 32, 128, 176);
    sh_copy(in_C(&C, 4 * row + col, 0, 128), sh_tile(C_l1, 0, 128), 32, 128);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, 4 * row + col, 4096, 128), sh_tile(C_l1, 4096, 128), 32, 128);
    sh_wait_dma();
}
