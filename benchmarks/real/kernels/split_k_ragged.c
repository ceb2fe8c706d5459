/* gemm for softhier-4x4, K = 3001, M = 101, N = 77. Every cluster runs this program. */
#include "softhier.h"

/* C[:] = A @ B */
static void join_C_part(SH_STRIP)
{
    enum { C_l1, C_part };
    enum { v0, v1, sh_registers };
    sh_vload(v0, C_l1);
    sh_vload(v1, C_part);
    sh_vbinary(SH_ADD, SH_F16, v0, v0, v1);
    sh_vstore(C_l1, v0);
}

/* A lies in blocks of 26x192 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 79872 * block_0 + 4992 * block_1 + index, stride, 1};
}

/* C lies in blocks of 26x77 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2016 * (block_0 / 2) + index, stride, block_0 % 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 319488, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 3001 * 77, SH_HBM(0), 0};
    static const sh_buffer C = {"C", SH_F16, 4032, SH_SPREAD, 638976};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 4992, SH_L1, 8128};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 14784, SH_L1, 28096};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 2002, SH_L1, 4096};
    static const sh_buffer C_part = {"C_part", SH_F16, 2002, SH_L1, 8128};
    static const sh_stream B_stream = {"B_stream", .id = 0, .has_credits = 1};
    static const sh_stream C_parts = {"C_parts", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = (3 * col + row) % 4;

    const sh_int length = sh_min(26, 101 - 26 * col);
    sh_clear(sh_at(C_l1, 0), 77 * length);
    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_dma();
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            const sh_int depth = sh_min(192, 3001 - 768 * t - 192 * row);
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 4992 * slot), sh_at(B_l1, 14784 * slot), length, 77, depth);
        }
        if (t < 3) {
            const sh_int slot = (t + 1) % 2;
            const sh_int peer_col = (3 * t + 5) % 4;
            const sh_int length_2 = sh_min(192, 2233 - 768 * t - 192 * row);
            if (col == peer_col) {
                sh_copy(sh_tile(B_l1, 14784 * slot, 77), sh_tile(B, 59136 * t + 14784 * row + 59136, 77), length_2, 77);
            }
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&B_stream, row, peer_col);
            }
            if (col == peer_col) {
                sh_push_to_group(&B_stream, (sh_group){-1, 0}, sh_at(B_l1, 14784 * slot), 77 * length_2);
            }
            if (col != peer_col) {
                sh_pop(&B_stream, sh_at(B_l1, 14784 * slot), 1, 77 * length_2);
            }
            sh_copy(sh_tile(A_l1, 4992 * slot, length_2), in_A(&A, col, 4 * t + row + 4, 0, 192), length, length_2);
        }
    }
    sh_wait_mmu();
    for (sh_int level = 0; level < 2; level++) {
        const sh_int peer_row = ((1 << level) + row) % 4;
        sh_wait_vector();
        if (position + (1 << level) < 4 && sh_mod(position, 2 * (1 << level)) == 0) {
            sh_grant(&C_parts, peer_row, col);
        }
        if (sh_mod(position, 2 * (1 << level)) == (1 << level)) {
            sh_push(&C_parts, (3 * (1 << level) + row) % 4, col, sh_at(C_part, 0), sh_at(C_l1, 0), 1, 77 * length);
        }
        if (position + (1 << level) < 4 && sh_mod(position, 2 * (1 << level)) == 0) {
            sh_pop(&C_parts, sh_at(C_part, 0), 1, 77 * length);
        }
        sh_wait_dma();
        sh_wait_stream(&C_parts);
        if (position + (1 << level) < 4 && sh_mod(position, 2 * (1 << level)) == 0) {
            sh_vector(join_C_part, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = 77 * length,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&C_l1, 0, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
            });
        }
    }
    sh_wait_vector();
    if (row == col) {
        sh_copy(in_C(&C, col, 0, 77), sh_tile(C_l1, 0, 77), length, 77);
    }
    sh_wait_dma();
}
