/* jacobi for softhier-4x4, M = 101, N = 162, T = 5. Every cluster runs this program. */
#include "softhier.h"

/* V[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:]) */
static void compute_V(SH_STRIP)
{
    enum { U_l1_0_1, U_l1_2_1, U_l1_1_0, U_l1_1_2, V_l1 };
    enum { v0, v1, v2, v3, sh_registers };
    sh_vload(v0, U_l1_0_1);
    sh_vload(v1, U_l1_2_1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v2, U_l1_1_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v2);
    sh_vload(v3, U_l1_1_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v3);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_real(0.25));
    sh_vstore(V_l1, v0);
}

/* U[1:-1, 1:-1] = 0.25 * (V[:-2, 1:-1] + V[2:, 1:-1] + V[1:-1, :-2] + V[1:-1, 2:]) */
static void compute_U(SH_STRIP)
{
    enum { V_l1_0_1, V_l1_2_1, V_l1_1_0, V_l1_1_2, U_l1 };
    enum { v0, v1, v2, v3, sh_registers };
    sh_vload(v0, V_l1_0_1);
    sh_vload(v1, V_l1_2_1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v2, V_l1_1_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v2);
    sh_vload(v3, V_l1_1_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v3);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_real(0.25));
    sh_vstore(U_l1, v0);
}

/* U lies in blocks of 13x80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_U(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2080 * block_0 + 1040 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* V lies in blocks of 13x80 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_V(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2080 * block_0 + 1040 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer U = {"U", SH_F32, 18720, SH_SPREAD, 0};
    static const sh_buffer V = {"V", SH_F32, 18720, SH_SPREAD, 74880};
    static const sh_buffer U_l1 = {"U_l1", SH_F32, 15 * 82, SH_L1, 4096};
    static const sh_buffer V_l1 = {"V_l1", SH_F32, 15 * 82, SH_L1, 9024};
    static const sh_stream U_south = {"U_south", .id = 0, .has_credits = 1};
    static const sh_stream U_west = {"U_west", .id = 1, .has_credits = 1};
    static const sh_stream U_east = {"U_east", .id = 2, .has_credits = 1};
    static const sh_stream U_north = {"U_north", .id = 3, .has_credits = 1};
    static const sh_stream V_south = {"V_south", .id = 4, .has_credits = 1};
    static const sh_stream V_west = {"V_west", .id = 5, .has_credits = 1};
    static const sh_stream V_east = {"V_east", .id = 6, .has_credits = 1};
    static const sh_stream V_north = {"V_north", .id = 7, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = col / 2;
    const sh_int position_2 = col % 2;
    const sh_int peer_row = (4 * row + 2 * position + position_2 + 2) / 4;
    const sh_int peer_col = (2 * position + position_2 + 2) % 4;
    const sh_int peer_row_2 = (4 * row + 2 * position + position_2 + 1) / 4;
    const sh_int peer_col_2 = (2 * position + position_2 + 1) % 4;
    const sh_int peer_row_3 = sh_div(4 * row + 2 * position + position_2 - 1, 4);
    const sh_int peer_col_3 = (2 * position + position_2 + 3) % 4;
    const sh_int peer_row_4 = sh_div(4 * row + 2 * position + position_2 - 2, 4);

    const sh_int rows = sh_min(13, 99 - 26 * row - 13 * position);
    sh_copy(sh_tile(U_l1, 83, 82), in_U(&U, 2 * row + position + 1, position_2 + 1, 0, 80), rows, 80);
    if (2 * row + position < 1) {
        sh_copy(sh_tile(U_l1, 1, 82), in_U(&U, 2 * row + position, position_2 + 1, 960, 80), 1, 80);
    }
    if (2 * row + position >= 7) {
        sh_copy(sh_tile(U_l1, 8201 - 2132 * row - 1066 * position, 82), in_U(&U, 8, position_2 + 1, 640, 80), 1, 80);
    }
    if (position_2 < 1) {
        sh_copy(sh_tile(U_l1, 82, 82), in_U(&U, 2 * row + position + 1, position_2, 79, 80), rows, 1);
    }
    if (position_2 >= 1) {
        sh_copy(sh_tile(U_l1, 243 - 80 * position_2, 82), in_U(&U, 2 * row + position + 1, 3, 0, 80), rows, 1);
    }
    if (2 * row + position < 1) {
        sh_copy(sh_tile(V_l1, 1, 82), in_V(&V, 2 * row + position, position_2 + 1, 960, 80), 1, 80);
    }
    if (2 * row + position >= 7) {
        sh_copy(sh_tile(V_l1, 8201 - 2132 * row - 1066 * position, 82), in_V(&V, 8, position_2 + 1, 640, 80), 1, 80);
    }
    if (position_2 < 1) {
        sh_copy(sh_tile(V_l1, 82, 82), in_V(&V, 2 * row + position + 1, position_2, 79, 80), rows, 1);
    }
    if (position_2 >= 1) {
        sh_copy(sh_tile(V_l1, 243 - 80 * position_2, 82), in_V(&V, 2 * row + position + 1, 3, 0, 80), rows, 1);
    }
    sh_wait_dma();
    for (sh_int step = 0; step < 5; step++) {
        if (2 * row + position < 7) {
            sh_grant(&U_south, peer_row, peer_col);
        }
        if (position_2 < 1) {
            sh_grant(&U_west, peer_row_2, peer_col_2);
        }
        if (position_2 >= 1) {
            sh_grant(&U_east, peer_row_3, peer_col_3);
        }
        if (2 * row + position >= 1) {
            sh_grant(&U_north, peer_row_4, peer_col);
        }
        sh_wait_vector();
        if (2 * row + position >= 1) {
            sh_push(&U_south, peer_row_4, peer_col, sh_tile(U_l1, 1149, 82), sh_tile(U_l1, 83, 82), 1, 80);
        }
        if (position_2 >= 1) {
            sh_push(&U_west, peer_row_3, peer_col_3, sh_tile(U_l1, 163, 82), sh_tile(U_l1, 83, 82), rows, 1);
        }
        if (position_2 < 1) {
            sh_push(&U_east, peer_row_2, peer_col_2, sh_tile(U_l1, 82, 82), sh_tile(U_l1, 162, 82), rows, 1);
        }
        if (2 * row + position < 7) {
            sh_push(&U_north, peer_row, peer_col, sh_tile(U_l1, 1, 82), sh_tile(U_l1, 1067, 82), 1, 80);
            sh_pop(&U_south, sh_tile(U_l1, 1149, 82), 1, 80);
        }
        if (position_2 < 1) {
            sh_pop(&U_west, sh_tile(U_l1, 163, 82), rows, 1);
        }
        if (position_2 >= 1) {
            sh_pop(&U_east, sh_tile(U_l1, 82, 82), rows, 1);
        }
        if (2 * row + position >= 1) {
            sh_pop(&U_north, sh_tile(U_l1, 1, 82), 1, 80);
        }
        sh_wait_stream(&U_east);
        sh_wait_stream(&U_north);
        sh_wait_stream(&U_south);
        sh_wait_stream(&U_west);
        sh_vector(compute_V, &(sh_vector_job){
            .registers = 4, .widest = SH_F32,
            .planes = 1, .rows = rows, .cols = 80,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&U_l1, 1, 0, 82, 1}, {&U_l1, 165, 0, 82, 1}, {&U_l1, 82, 0, 82, 1}, {&U_l1, 84, 0, 82, 1},
                         {&V_l1, 83, 0, 82, 1}},
        });
        if (2 * row + position < 7) {
            sh_grant(&V_south, peer_row, peer_col);
        }
        if (position_2 < 1) {
            sh_grant(&V_west, peer_row_2, peer_col_2);
        }
        if (position_2 >= 1) {
            sh_grant(&V_east, peer_row_3, peer_col_3);
        }
        if (2 * row + position >= 1) {
            sh_grant(&V_north, peer_row_4, peer_col);
        }
        sh_wait_vector();
        if (2 * row + position >= 1) {
            sh_push(&V_south, peer_row_4, peer_col, sh_tile(V_l1, 1149, 82), sh_tile(V_l1, 83, 82), 1, 80);
        }
        if (position_2 >= 1) {
            sh_push(&V_west, peer_row_3, peer_col_3, sh_tile(V_l1, 163, 82), sh_tile(V_l1, 83, 82), rows, 1);
        }
        if (position_2 < 1) {
            sh_push(&V_east, peer_row_2, peer_col_2, sh_tile(V_l1, 82, 82), sh_tile(V_l1, 162, 82), rows, 1);
        }
        if (2 * row + position < 7) {
            sh_push(&V_north, peer_row, peer_col, sh_tile(V_l1, 1, 82), sh_tile(V_l1, 1067, 82), 1, 80);
            sh_pop(&V_south, sh_tile(V_l1, 1149, 82), 1, 80);
        }
        if (position_2 < 1) {
            sh_pop(&V_west, sh_tile(V_l1, 163, 82), rows, 1);
        }
        if (position_2 >= 1) {
            sh_pop(&V_east, sh_tile(V_l1, 82, 82), rows, 1);
        }
        if (2 * row + position >= 1) {
            sh_pop(&V_north, sh_tile(V_l1, 1, 82), 1, 80);
        }
        sh_wait_dma();
        sh_wait_stream(&V_east);
        sh_wait_stream(&V_north);
        sh_wait_stream(&V_south);
        sh_wait_stream(&V_west);
        sh_vector(compute_U, &(sh_vector_job){
            .registers = 4, .widest = SH_F32,
            .planes = 1, .rows = rows, .cols = 80,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&V_l1, 1, 0, 82, 1}, {&V_l1, 165, 0, 82, 1}, {&V_l1, 82, 0, 82, 1}, {&V_l1, 84, 0, 82, 1},
                         {&U_l1, 83, 0, 82, 1}},
        });
    }
    sh_copy(in_V(&V, 2 * row + position + 1, position_2 + 1, 0, 80), sh_tile(V_l1, 83, 82), rows, 80);
    sh_wait_vector();
    sh_copy(in_U(&U, 2 * row + position + 1, position_2 + 1, 0, 80), sh_tile(U_l1, 83, 82), rows, 80);
    sh_wait_dma();
}
