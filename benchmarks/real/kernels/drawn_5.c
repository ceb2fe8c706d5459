/* gemm for softhier-4x4, K = 612, M = 384, N = 422. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 96x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 61440 * (block_0 / 2) + 12288 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 128x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32768 * block_0 + 16384 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 96x128 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 49152 * (block_0 / 2) + 12288 * block_1 + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 122880, SH_SPREAD, 327680};
    static const sh_buffer B = {"B", SH_F16, 163840, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 98304, SH_SPREAD, 573440};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 12288, SH_L1, 4096};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 12288, SH_L1, 28672};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 16384, SH_L1, 77824};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = (4 * row + col) / 4;

    const sh_int length = sh_min(128, 422 - 128 * col);
    sh_clear(sh_at(C_l1, 0), 96 * length);
    sh_wait_dma();
    for (sh_int t = -1; t < 4; t++) {
        const sh_int slot = (t + 1) % 2;
        if (t >= 0) {
            const sh_int slot_2 = t % 2;
            sh_wait_dma();
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 12288 * slot_2), sh_at(B_l1, 16384 * slot_2), 96, length, 128);
        }
        const sh_int cols = sh_min(128, 484 - 128 * t);
        sh_copy(sh_tile(A_l1, 12288 * slot, cols), in_A(&A, position, t + 1, 0, 128), 96, cols);
        sh_copy(sh_tile(B_l1, 16384 * slot, length), in_B(&B, t + 1, col, 0, 128), cols, length);
    }
    sh_wait_dma();
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 0), sh_at(B_l1, 0), 64, length, 100);
    sh_wait_mmu();
    /* C[:] = A @ B */
    sh_matmul(sh_at(C_l1, 64 * length), sh_at(A_l1, 6400), sh_at(B_l1, 0), 32, length, 100);
    sh_copy(in_C(&C, position, col, 0, 128), sh_tile(C_l1, 0, length), 64, length);
    sh_wait_dma();
    sh_wait_mmu();
    sh_copy(in_C(&C, position, col, 8192, 128), sh_tile(C_l1, 64 * length, length), 32, length);
    sh_wait_dma();
}
