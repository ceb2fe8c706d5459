/* gemm for softhier-4x4, K = 248, M = 413, N = 221. Every cluster runs this program. */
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

/* A lies in blocks of 128x124 behind 1 controller. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 31744 * block_0 + 15872 * block_1 + index, stride, 0};
}

/* B lies in blocks of 124x28 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 13952 * block_0 + 6976 * (block_1 / 4) + 3488 * (block_1 % 2) + index, stride, (block_1 / 2) % 2};
}

/* C lies in blocks of 128x28 behind 1 controller. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 28672 * block_0 + 3584 * block_1 + index, stride, 0};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 126976, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 27904, SH_SPREAD, 483328};
    static const sh_buffer C = {"C", SH_F16, 114688, SH_SPREAD, 253952};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 15872, SH_L1, 39744};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 3472, SH_L1, 32768};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 3 * 3584, SH_L1, 4096};
    static const sh_buffer C_part = {"C_part", SH_F16, 3584, SH_L1, 25600};
    static const sh_stream C_parts = {"C_parts", .id = 0, .has_credits = 1};
    static const sh_stream A_stream = {"A_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = (4 * row + col) % 8;
    const sh_int position_2 = row / 2;
    const sh_int peer_row = (9 * position_2) / 4;
    const sh_int position_3 = (position_2 + col) % 2;
    const sh_int position_4 = col % 2;

    const sh_int cols = sh_min(28, 221 - 28 * position);
    sh_copy(sh_tile(B_l1, 0, cols), in_B(&B, position_2, position, 0, 28), 124, cols);
    for (sh_int t = -1; t < 4; t++) {
        if (t >= 0) {
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_mmu();
            const sh_int rows = sh_min(128, 413 - 128 * t);
            const sh_int slot = sh_mod(t, 3);
            const sh_int slot_2 = t % 2;
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 3584 * slot), sh_at(A_l1, 15872 * slot_2), sh_at(B_l1, 0), rows, cols, 124);
        }
        if (t < 3) {
            const sh_int slot = (t + 1) % 2;
            const sh_int length = sh_min(128, 285 - 128 * t);
            if (position == position_2) {
                sh_copy(sh_tile(A_l1, 15872 * slot, 124), in_A(&A, t + 1, position_2, 0, 124), length, 124);
            }
            if (position != position_2) {
                sh_grant(&A_stream, peer_row, position_2);
            }
            sh_wait_dma();
            if (position == position_2) {
                sh_push_to_group(&A_stream, (sh_group){-2, 0}, sh_at(A_l1, 15872 * slot), 124 * length);
            }
            if (position != position_2) {
                sh_pop(&A_stream, sh_at(A_l1, 15872 * slot), 1, 124 * length);
            }
        }
        if (t >= 1) {
            for (sh_int level = 0; level < 1; level++) {
                const sh_int peer_row_2 = (8 * (((1 << level) + position_2) % 2) + position) / 4;
                sh_wait_vector();
                if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
                    sh_grant(&C_parts, peer_row_2, col);
                }
                if (sh_mod(position_3, 2 * (1 << level)) == (1 << level)) {
                    const sh_int cols_2 = 128 * cols;
                    sh_push(&C_parts, peer_row_2, col, sh_at(C_part, 0), sh_at(C_l1, 3584 * t - 3584), 1, cols_2);
                }
                if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
                    const sh_int cols_2 = 128 * cols;
                    sh_pop(&C_parts, sh_at(C_part, 0), 1, cols_2);
                }
                sh_wait_stream(&C_parts);
                if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
                    const sh_int cols_2 = 128 * cols;
                    sh_vector(join_C_part, &(sh_vector_job){
                        .registers = 2, .widest = SH_F16,
                        .planes = 1, .rows = 1, .cols = cols_2,
                        /* buffer, first element, strides of planes, rows and columns */
                        .operands = {{&C_l1, 3584 * t - 3584, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
                    });
                }
            }
        }
        if (t >= 2) {
            if (position_2 == position_4) {
                sh_copy(in_C(&C, t - 2, position, 0, 28), sh_tile(C_l1, 3584 * t - 7168, cols), 128, cols);
            }
        }
        if (t < 3) {
            sh_wait_dma();
            const sh_int slot = sh_mod(t + 1, 3);
            const sh_int length = sh_min(128, 285 - 128 * t);
            const sh_int count = cols * length;
            sh_clear(sh_at(C_l1, 3584 * slot), count);
        }
    }
    sh_wait_vector();
    sh_wait_mmu();
    for (sh_int level = 0; level < 1; level++) {
        const sh_int peer_row_2 = (8 * (((1 << level) + position_2) % 2) + position) / 4;
        if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            sh_grant(&C_parts, peer_row_2, col);
        }
        if (sh_mod(position_3, 2 * (1 << level)) == (1 << level)) {
            const sh_int cols_2 = 29 * cols;
            sh_push(&C_parts, peer_row_2, col, sh_at(C_part, 0), sh_at(C_l1, 0), 1, cols_2);
        }
        if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            const sh_int cols_2 = 29 * cols;
            sh_pop(&C_parts, sh_at(C_part, 0), 1, cols_2);
        }
        sh_wait_stream(&C_parts);
        if (position_3 + (1 << level) < 2 && sh_mod(position_3, 2 * (1 << level)) == 0) {
            const sh_int cols_2 = 29 * cols;
            sh_vector(join_C_part, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = cols_2,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&C_l1, 0, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
            });
        }
    }
    sh_wait_dma();
    if (position_2 == position_4) {
        sh_copy(in_C(&C, 2, position, 0, 28), sh_tile(C_l1, 7168, cols), 128, cols);
    }
    sh_wait_dma();
    sh_wait_vector();
    if (position_2 == position_4) {
        sh_copy(in_C(&C, 3, position, 0, 28), sh_tile(C_l1, 0, cols), 29, cols);
    }
    sh_wait_dma();
}
