/* gemm for softhier-4x4, K = 4096, M = 128, N = 128. Every cluster runs this program. */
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

/* A lies in blocks of 64x256 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 262144 * block_0 + 16384 * block_1 + index, stride, 1};
}

/* B lies in blocks of 256x64 behind 1 controller. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32768 * block_0 + 16384 * block_1 + index, stride, 0};
}

/* C lies in blocks of 64x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 4096 * block_1 + index, stride, block_0};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 524288, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 524288, SH_SPREAD, 0};
    static const sh_buffer C = {"C", SH_F16, 8192, SH_SPREAD, 1048576};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 16384, SH_L1, 12288};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 2 * 16384, SH_L1, 77824};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 4096, SH_L1, 4096};
    static const sh_buffer C_part = {"C_part", SH_F16, 4096, SH_L1, 143360};
    static const sh_stream A_stream = {"A_stream", .id = 0, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 1, .has_credits = 1};
    static const sh_stream C_parts = {"C_parts", .id = 2, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = col % 2;
    const sh_int position_2 = col / 2;
    const sh_int position_3 = (3 * position + 2 * position_2 + row) % 4;
    const sh_int peer_col = 2 * position_2 + position;

    sh_clear(sh_at(C_l1, 0), 4096);
    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            const sh_int slot = t % 2;
            sh_wait_stream(&A_stream);
            sh_wait_stream(&B_stream);
            sh_wait_mmu();
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 0), sh_at(A_l1, 16384 * slot), sh_at(B_l1, 16384 * slot), 64, 64, 256);
        }
        if (t < 3) {
            const sh_int slot = (t + 1) % 2;
            const sh_int peer_col_2 = 2 * position_2 + (position_2 + row + t + 1) % 2;
            const sh_int peer_col_3 = 2 * ((col + t + 2) % 2) + position;
            if (position == (position_2 + row + t + 1) % 2) {
                sh_copy(sh_tile(A_l1, 16384 * slot, 256), in_A(&A, position_2, 4 * t + row + 4, 0, 256), 64, 256);
            }
            if (position_2 == (col + t + 2) % 2) {
                sh_copy(sh_tile(B_l1, 16384 * slot, 64), in_B(&B, 4 * t + row + 4, position, 0, 64), 256, 64);
            }
            sh_wait_dma();
            if (position != (position_2 + row + t + 1) % 2) {
                sh_grant(&A_stream, row, peer_col_2);
            }
            if (position_2 != (col + t + 2) % 2) {
                sh_grant(&B_stream, row, peer_col_3);
            }
            if (position == (position_2 + row + t + 1) % 2) {
                sh_push_to_group(&A_stream, (sh_group){-1, -2}, sh_at(A_l1, 16384 * slot), 16384);
            }
            if (position_2 == (col + t + 2) % 2) {
                sh_push_to_group(&B_stream, (sh_group){-1, -3}, sh_at(B_l1, 16384 * slot), 16384);
            }
            if (position != (position_2 + row + t + 1) % 2) {
                sh_pop(&A_stream, sh_at(A_l1, 16384 * slot), 1, 16384);
            }
            if (position_2 != (col + t + 2) % 2) {
                sh_pop(&B_stream, sh_at(B_l1, 16384 * slot), 1, 16384);
            }
        }
    }
    sh_wait_mmu();
    for (sh_int level = 0; level < 2; level++) {
        const sh_int peer_row = ((1 << level) + row) % 4;
        sh_wait_vector();
        if (position_3 + (1 << level) < 4 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            sh_grant(&C_parts, peer_row, peer_col);
        }
        if (sh_mod(position_3, 2 * (1 << level)) == (1 << level)) {
            sh_push(&C_parts, (3 * (1 << level) + row) % 4, peer_col, sh_at(C_part, 0), sh_at(C_l1, 0), 1, 4096);
        }
        if (position_3 + (1 << level) < 4 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            sh_pop(&C_parts, sh_at(C_part, 0), 1, 4096);
        }
        sh_wait_dma();
        sh_wait_stream(&C_parts);
        if (position_3 + (1 << level) < 4 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            sh_vector(join_C_part, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = 4096,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&C_l1, 0, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
            });
        }
    }
    sh_wait_vector();
    if (row == peer_col) {
        sh_copy(in_C(&C, position_2, position, 0, 64), sh_tile(C_l1, 0, 64), 64, 64);
    }
    sh_wait_dma();
}
