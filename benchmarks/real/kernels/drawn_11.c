/* gemm for softhier-4x4, K = 309, M = 373, N = 340. Every cluster runs this program. */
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

/* A lies in blocks of 64x155 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 19840 * (block_0 / 2) + 9920 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 155x85 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 26368 * block_0 + 13184 * (block_1 / 2) + index, stride, block_1 % 2};
}

/* C lies in blocks of 64x85 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 10880 * block_0 + 5440 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 59520, SH_SPREAD, 130560};
    static const sh_buffer B = {"B", SH_F16, 52736, SH_SPREAD, 249600};
    static const sh_buffer C = {"C", SH_F16, 65280, SH_SPREAD, 0};
    static const sh_buffer A_l1 = {"A_l1", SH_F16, 2 * 9920, SH_L1, 73984};
    static const sh_buffer B_l1 = {"B_l1", SH_F16, 13175, SH_L1, 36736};
    static const sh_buffer C_l1 = {"C_l1", SH_F16, 3 * 5440, SH_L1, 4096};
    static const sh_buffer C_part = {"C_part", SH_F16, 5440, SH_L1, 63104};
    static const sh_stream C_parts = {"C_parts", .id = 0, .has_credits = 1};
    static const sh_stream A_stream = {"A_stream", .id = 1, .has_credits = 1};
    static const sh_stream B_stream = {"B_stream", .id = 2, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = row % 2;
    const sh_int position_2 = (col + 1) % 2;
    const sh_int position_3 = row / 2;
    const sh_int peer_row = 2 * position_3 + position_2;
    const sh_int peer_row_2 = 2 * position_3 + position;
    const sh_int peer_col = position + position_3;
    const sh_int position_4 = (position_3 + col) % 2;
    const sh_int position_5 = col % 2;

    const sh_int length = sh_min(155, 309 - 155 * position_3);
    if (position == position_2) {
        sh_copy(sh_tile(B_l1, 0, 85), in_B(&B, position_3, col, 0, 85), length, 85);
    }
    if (position != position_2) {
        sh_grant(&B_stream, peer_row, col);
    }
    sh_wait_dma();
    if (position == position_2) {
        const sh_int count = 85 * length;
        sh_push_to_group(&B_stream, (sh_group){-2, -1}, sh_at(B_l1, 0), count);
    }
    if (position != position_2) {
        const sh_int cols = 85 * length;
        sh_pop(&B_stream, sh_at(B_l1, 0), 1, cols);
    }
    sh_wait_stream(&B_stream);
    for (sh_int t = -1; t < 3; t++) {
        if (t >= 0) {
            sh_wait_dma();
            sh_wait_stream(&A_stream);
            sh_wait_mmu();
            const sh_int rows = sh_min(64, 373 - 128 * t - 64 * position);
            const sh_int slot = t % 2;
            /* C[:] = A @ B */
            sh_matmul(sh_at(C_l1, 5440 * t), sh_at(A_l1, 9920 * slot), sh_at(B_l1, 0), rows, 85, length);
        }
        if (t < 2) {
            const sh_int slot = (t + 1) % 2;
            const sh_int length_2 = sh_min(64, 245 - 128 * t - 64 * position);
            if (col == peer_col) {
                sh_copy(sh_tile(A_l1, 9920 * slot, length), in_A(&A, 2 * t + position + 2, position_3, 0, 155),
                        length_2, length);
            }
            if (col != peer_col) {
                sh_grant(&A_stream, peer_row_2, peer_col);
            }
            sh_wait_dma();
            if (col == peer_col) {
                const sh_int count = length_2 * length;
                sh_push_to_group(&A_stream, (sh_group){-1, 0}, sh_at(A_l1, 9920 * slot), count);
            }
            if (col != peer_col) {
                const sh_int cols = length_2 * length;
                sh_pop(&A_stream, sh_at(A_l1, 9920 * slot), 1, cols);
            }
        }
        if (t >= 1) {
            for (sh_int level = 0; level < 1; level++) {
                const sh_int peer_row_3 = 2 * (((1 << level) + position_3) % 2) + position;
                sh_wait_vector();
                if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
                    sh_grant(&C_parts, peer_row_3, col);
                }
                if (sh_mod(position_4, 2 * (1 << level)) == (1 << level)) {
                    sh_push(&C_parts, peer_row_3, col, sh_at(C_part, 0), sh_at(C_l1, 5440 * t - 5440), 1, 5440);
                }
                if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
                    sh_pop(&C_parts, sh_at(C_part, 0), 1, 5440);
                }
                sh_wait_stream(&C_parts);
                if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
                    sh_vector(join_C_part, &(sh_vector_job){
                        .registers = 2, .widest = SH_F16,
                        .planes = 1, .rows = 1, .cols = 5440,
                        /* buffer, first element, strides of planes, rows and columns */
                        .operands = {{&C_l1, 5440 * t - 5440, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
                    });
                }
            }
        }
        if (t >= 2) {
            if (position_3 == position_5) {
                sh_copy(in_C(&C, 2 * t + position - 4, col, 0, 85), sh_tile(C_l1, 5440 * t - 10880, 85), 64, 85);
            }
        }
        if (t < 2) {
            const sh_int length_2 = sh_min(64, 245 - 128 * t - 64 * position);
            const sh_int count = 85 * length_2;
            sh_clear(sh_at(C_l1, 5440 * t + 5440), count);
        }
    }
    sh_wait_vector();
    sh_wait_mmu();
    const sh_int length_2 = sh_min(64, 117 - 64 * position);
    for (sh_int level = 0; level < 1; level++) {
        const sh_int peer_row_3 = 2 * (((1 << level) + position_3) % 2) + position;
        if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
            sh_grant(&C_parts, peer_row_3, col);
        }
        if (sh_mod(position_4, 2 * (1 << level)) == (1 << level)) {
            const sh_int cols = 85 * length_2;
            sh_push(&C_parts, peer_row_3, col, sh_at(C_part, 0), sh_at(C_l1, 10880), 1, cols);
        }
        if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
            const sh_int cols = 85 * length_2;
            sh_pop(&C_parts, sh_at(C_part, 0), 1, cols);
        }
        sh_wait_stream(&C_parts);
        if (position_4 + (1 << level) < 2 && sh_mod(position_4, 2 * (1 << level)) == 0) {
            const sh_int cols = 85 * length_2;
            sh_vector(join_C_part, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = cols,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&C_l1, 10880, 0, 0, 1}, {&C_part, 0, 0, 0, 1}},
            });
        }
    }
    sh_wait_dma();
    if (position_3 == position_5) {
        sh_copy(in_C(&C, position + 2, col, 0, 85), sh_tile(C_l1, 5440, 85), 64, 85);
    }
    sh_wait_dma();
    sh_wait_vector();
    if (position_3 == position_5) {
        sh_copy(in_C(&C, position + 4, col, 0, 85), sh_tile(C_l1, 10880, 85), length_2, 85);
    }
    sh_wait_dma();
}
