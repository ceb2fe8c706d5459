/* blur for softhier-4x4, M = 150, N = 131, T = 3. Every cluster runs this program. */
#include "softhier.h"

/* V[1:-1, 1:-1] = 0.2 * (U[:-2, :-2] + U[2:, 2:] + U[2:, :-2] + U[:-2, 2:] + U[1:-1, 1:-1]) */
static void compute_V(SH_STRIP)
{
    enum { U_l1_0_0, U_l1_2_2, U_l1_2_0, U_l1_0_2, U_l1_1_1, V_l1 };
    enum { v0, v1, v2, v3, sh_registers };
    sh_vload(v0, U_l1_0_0);
    sh_vload(v1, U_l1_2_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v2, U_l1_2_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v2);
    sh_vload(v3, U_l1_0_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v3);
    sh_vload(v1, U_l1_1_1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_real(0.2));
    sh_vstore(V_l1, v0);
}

/* V[1:-1, 1:-1] = 0.2 * (U[:-2, :-2] + U[2:, 2:] + U[2:, :-2] + U[:-2, 2:] + U[1:-1, 1:-1]) */
static void compute_U(SH_STRIP)
{
    enum { V_l1, U_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, V_l1);
    sh_vstore(U_l1, v0);
}

/* U lies in blocks of 19x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_U(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7488 * (block_0 / 4) + 3744 * (block_0 % 2) + 1248 * block_1 + index, stride, (block_0 / 2) % 2};
}

/* V lies in blocks of 19x65 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_V(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7488 * (block_0 / 4) + 3744 * (block_0 % 2) + 1248 * block_1 + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer U = {"U", SH_F32, 22464, SH_SPREAD, 0};
    static const sh_buffer V = {"V", SH_F32, 22464, SH_SPREAD, 89856};
    static const sh_buffer U_l1 = {"U_l1", SH_F32, 21 * 67, SH_L1, 4096};
    static const sh_buffer V_l1 = {"V_l1", SH_F32, 19 * 65, SH_L1, 9728};
    static const sh_stream U_south_west = {"U_south_west", .id = 0, .has_credits = 1};
    static const sh_stream U_south = {"U_south", .id = 1, .has_credits = 1};
    static const sh_stream U_south_east = {"U_south_east", .id = 2, .has_credits = 1};
    static const sh_stream U_west = {"U_west", .id = 3, .has_credits = 1};
    static const sh_stream U_east = {"U_east", .id = 4, .has_credits = 1};
    static const sh_stream U_north_west = {"U_north_west", .id = 5, .has_credits = 1};
    static const sh_stream U_north = {"U_north", .id = 6, .has_credits = 1};
    static const sh_stream U_north_east = {"U_north_east", .id = 7, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();
    const sh_int position = col / 2;
    const sh_int position_2 = col % 2;
    const sh_int peer_row = (4 * row + 2 * position + position_2 + 3) / 4;
    const sh_int peer_col = (2 * position + position_2 + 3) % 4;
    const sh_int peer_row_2 = (4 * row + 2 * position + position_2 + 2) / 4;
    const sh_int peer_col_2 = (2 * position + position_2 + 2) % 4;
    const sh_int peer_row_3 = (4 * row + 2 * position + position_2 + 1) / 4;
    const sh_int peer_col_3 = (2 * position + position_2 + 1) % 4;
    const sh_int peer_row_4 = sh_div(4 * row + 2 * position + position_2 - 1, 4);
    const sh_int peer_row_5 = sh_div(4 * row + 2 * position + position_2 - 2, 4);
    const sh_int peer_row_6 = sh_div(4 * row + 2 * position + position_2 - 3, 4);

    const sh_int rows = sh_min(19, 148 - 38 * row - 19 * position);
    const sh_int cols = sh_min(65, 129 - 65 * position_2);
    sh_copy(sh_tile(U_l1, 68, 67), in_U(&U, 2 * row + position + 1, position_2 + 1, 0, 65), rows, cols);
    if (2 * row + position < 1) {
        const sh_int length = sh_min(66, 130 - 65 * position_2);
        const sh_int x1_part_count = sh_div(length + 129, 65);
        for (sh_int x1_part = 0; x1_part < x1_part_count; x1_part++) {
            const sh_int length_2 = sh_min(sh_min(67, 131 - 65 * position_2), 65 * x1_part + 1);
            const sh_int length_3 = sh_max(0, 65 * x1_part - 64);
            const sh_int cols_2 = length_2 - length_3;
            sh_copy(sh_tile(U_l1, length_3, 67),
                    in_U(&U, 2 * row + position, position_2 + x1_part, length_3 + 1234 - 65 * x1_part, 65), 1, cols_2);
        }
    }
    if (2 * row + position >= 7) {
        const sh_int length = sh_min(66, 130 - 65 * position_2);
        const sh_int x1_part_count = sh_div(length + 129, 65);
        for (sh_int x1_part = 0; x1_part < x1_part_count; x1_part++) {
            const sh_int length_2 = sh_min(sh_min(67, 131 - 65 * position_2), 65 * x1_part + 1);
            const sh_int length_3 = sh_max(0, 65 * x1_part - 64);
            const sh_int cols_2 = length_2 - length_3;
            sh_copy(sh_tile(U_l1, length_3 + 9983 - 2546 * row - 1273 * position, 67),
                    in_U(&U, 8, position_2 + x1_part, length_3 + 1039 - 65 * x1_part, 65), 1, cols_2);
        }
    }
    if (position_2 < 1) {
        const sh_int length = sh_min(20, 148 - 38 * row - 19 * position);
        const sh_int length_2 = sh_max(-1, -38 * row - 19 * position);
        const sh_int x0_part_count = sh_div(length + sh_mod(length_2, 19) + 18 - length_2, 19);
        for (sh_int x0_part = 0; x0_part < x0_part_count; x0_part++) {
            const sh_int length_3 = sh_min(sh_min(148 - 38 * row - 19 * position - length_2, 19 * x0_part + 19 - sh_mod(length_2, 19)), 20 - length_2);
            const sh_int length_4 = sh_max(0, 19 * x0_part - sh_mod(length_2, 19));
            const sh_int rows_2 = length_3 - length_4;
            sh_copy(sh_tile(U_l1, 67 * length_2 + 67 * length_4 + 67, 67),
                    in_U(&U, 2 * row + sh_div(length_2, 19) + position + x0_part + 1, position_2, 65 * sh_mod(length_2, 19) + 65 * length_4 + 64 - 1235 * x0_part, 65),
                    rows_2, 1);
        }
    }
    if (position_2 >= 1) {
        const sh_int length = sh_min(20, 148 - 38 * row - 19 * position);
        const sh_int length_2 = sh_max(-1, -38 * row - 19 * position);
        const sh_int x0_part_count = sh_div(length + sh_mod(length_2, 19) + 18 - length_2, 19);
        for (sh_int x0_part = 0; x0_part < x0_part_count; x0_part++) {
            const sh_int length_3 = sh_min(sh_min(148 - 38 * row - 19 * position - length_2, 19 * x0_part + 19 - sh_mod(length_2, 19)), 20 - length_2);
            const sh_int length_4 = sh_max(0, 19 * x0_part - sh_mod(length_2, 19));
            const sh_int rows_2 = length_3 - length_4;
            sh_copy(sh_tile(U_l1, 67 * length_2 + 67 * length_4 + 197 - 65 * position_2, 67),
                    in_U(&U, 2 * row + sh_div(length_2, 19) + position + x0_part + 1, 2, 65 * sh_mod(length_2, 19) + 65 * length_4 + 64 - 1235 * x0_part, 65),
                    rows_2, 1);
        }
    }
    sh_wait_dma();
    for (sh_int step = 0; step < 3; step++) {
        if (2 * row + position < 7 && position_2 < 1) {
            sh_grant(&U_south_west, peer_row, peer_col);
        }
        if (2 * row + position < 7) {
            sh_grant(&U_south, peer_row_2, peer_col_2);
        }
        if (2 * row + position < 7 && position_2 >= 1) {
            sh_grant(&U_south_east, peer_row_3, peer_col_3);
        }
        if (position_2 < 1) {
            sh_grant(&U_west, peer_row_3, peer_col_3);
        }
        if (position_2 >= 1) {
            sh_grant(&U_east, peer_row_4, peer_col);
        }
        if (2 * row + position >= 1 && position_2 < 1) {
            sh_grant(&U_north_west, peer_row_4, peer_col);
        }
        if (2 * row + position >= 1) {
            sh_grant(&U_north, peer_row_5, peer_col_2);
        }
        if (2 * row + position >= 1 && position_2 >= 1) {
            sh_grant(&U_north_east, peer_row_6, peer_col_3);
        }
        sh_wait_vector();
        if (2 * row + position >= 1 && position_2 >= 1) {
            sh_push(&U_south_west, peer_row_6, peer_col_3, sh_tile(U_l1, 1406, 67), sh_tile(U_l1, 68, 67), 1, 1);
        }
        if (2 * row + position >= 1) {
            sh_push(&U_south, peer_row_5, peer_col_2, sh_tile(U_l1, 1341, 67), sh_tile(U_l1, 68, 67), 1, cols);
        }
        if (2 * row + position >= 1 && position_2 < 1) {
            sh_push(&U_south_east, peer_row_4, peer_col, sh_tile(U_l1, 1340, 67), sh_tile(U_l1, 132, 67), 1, 1);
        }
        if (position_2 >= 1) {
            sh_push(&U_west, peer_row_4, peer_col, sh_tile(U_l1, 133, 67), sh_tile(U_l1, 68, 67), rows, 1);
        }
        if (position_2 < 1) {
            sh_push(&U_east, peer_row_3, peer_col_3, sh_tile(U_l1, 67, 67), sh_tile(U_l1, 132, 67), rows, 1);
        }
        if (2 * row + position < 7 && position_2 >= 1) {
            sh_push(&U_north_west, peer_row_3, peer_col_3, sh_tile(U_l1, 66, 67), sh_tile(U_l1, 1274, 67), 1, 1);
        }
        if (2 * row + position < 7) {
            sh_push(&U_north, peer_row_2, peer_col_2, sh_tile(U_l1, 1, 67), sh_tile(U_l1, 1274, 67), 1, cols);
        }
        if (2 * row + position < 7 && position_2 < 1) {
            sh_push(&U_north_east, peer_row, peer_col, sh_tile(U_l1, 0, 67), sh_tile(U_l1, 1338, 67), 1, 1);
            sh_pop(&U_south_west, sh_tile(U_l1, 1406, 67), 1, 1);
        }
        if (2 * row + position < 7) {
            sh_pop(&U_south, sh_tile(U_l1, 1341, 67), 1, cols);
        }
        if (2 * row + position < 7 && position_2 >= 1) {
            sh_pop(&U_south_east, sh_tile(U_l1, 1340, 67), 1, 1);
        }
        if (position_2 < 1) {
            sh_pop(&U_west, sh_tile(U_l1, 133, 67), rows, 1);
        }
        if (position_2 >= 1) {
            sh_pop(&U_east, sh_tile(U_l1, 67, 67), rows, 1);
        }
        if (2 * row + position >= 1 && position_2 < 1) {
            sh_pop(&U_north_west, sh_tile(U_l1, 66, 67), 1, 1);
        }
        if (2 * row + position >= 1) {
            sh_pop(&U_north, sh_tile(U_l1, 1, 67), 1, cols);
        }
        if (2 * row + position >= 1 && position_2 >= 1) {
            sh_pop(&U_north_east, sh_tile(U_l1, 0, 67), 1, 1);
        }
        sh_wait_stream(&U_east);
        sh_wait_stream(&U_north);
        sh_wait_stream(&U_north_east);
        sh_wait_stream(&U_north_west);
        sh_wait_stream(&U_south);
        sh_wait_stream(&U_south_east);
        sh_wait_stream(&U_south_west);
        sh_wait_stream(&U_west);
        sh_vector(compute_V, &(sh_vector_job){
            .registers = 4, .widest = SH_F32,
            .planes = 1, .rows = rows, .cols = cols,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&U_l1, 0, 0, 67, 1}, {&U_l1, 136, 0, 67, 1}, {&U_l1, 134, 0, 67, 1}, {&U_l1, 2, 0, 67, 1},
                         {&U_l1, 68, 0, 67, 1}, {&V_l1, 0, 0, 65, 1}},
        });
        sh_wait_dma();
        sh_wait_vector();
        sh_vector(compute_U, &(sh_vector_job){
            .registers = 1, .widest = SH_F32,
            .planes = 1, .rows = rows, .cols = cols,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&V_l1, 0, 0, 65, 1}, {&U_l1, 68, 0, 67, 1}},
        });
    }
    sh_copy(in_V(&V, 2 * row + position + 1, position_2 + 1, 0, 65), sh_tile(V_l1, 0, 65), rows, cols);
    sh_wait_vector();
    sh_copy(in_U(&U, 2 * row + position + 1, position_2 + 1, 0, 65), sh_tile(U_l1, 68, 67), rows, cols);
    sh_wait_dma();
}
