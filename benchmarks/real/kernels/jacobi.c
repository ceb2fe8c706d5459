/* jacobi for softhier-4x4, M = 512, N = 512, T = 2. Every cluster runs this program. */
#include "softhier.h"

/* V[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:]) */
static void compute_V(SH_STRIP)
{
    enum { U_l1_0_1, U_l1_2_1, U_l1_1_0, U_l1_1_2, V_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, U_l1_0_1);
    sh_vload(v1, U_l1_2_1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v1, U_l1_1_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v1, U_l1_1_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_real(0.25));
    sh_vstore(V_l1, v0);
}

/* U[1:-1, 1:-1] = 0.25 * (V[:-2, 1:-1] + V[2:, 1:-1] + V[1:-1, :-2] + V[1:-1, 2:]) */
static void compute_U(SH_STRIP)
{
    enum { V_l1_0_1, V_l1_2_1, V_l1_1_0, V_l1_1_2, U_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, V_l1_0_1);
    sh_vload(v1, V_l1_2_1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v1, V_l1_1_0);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vload(v1, V_l1_1_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vscalar(SH_MUL, SH_F32, v0, v0, sh_real(0.25));
    sh_vstore(U_l1, v0);
}

void sh_main(void)
{
    static const sh_buffer U = {"U", SH_F32, 512 * 512, SH_HBM(0), 0};
    static const sh_buffer V = {"V", SH_F32, 512 * 512, SH_HBM(1), 0};
    static const sh_buffer U_l1 = {"U_l1", SH_F32, 130 * 130, SH_L1, 4096};
    static const sh_buffer V_l1 = {"V_l1", SH_F32, 130 * 130, SH_L1, 71744};
    static const sh_stream V_south = {"V_south", .id = 0, .has_credits = 1};
    static const sh_stream V_west = {"V_west", .id = 1, .has_credits = 1};
    static const sh_stream V_east = {"V_east", .id = 2, .has_credits = 1};
    static const sh_stream V_north = {"V_north", .id = 3, .has_credits = 1};
    static const sh_stream U_south = {"U_south", .id = 4, .has_credits = 1};
    static const sh_stream U_west = {"U_west", .id = 5, .has_credits = 1};
    static const sh_stream U_east = {"U_east", .id = 6, .has_credits = 1};
    static const sh_stream U_north = {"U_north", .id = 7, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int rows = sh_min(130, 512 - 128 * row);
    const sh_int cols = sh_min(130, 512 - 128 * col);
    sh_copy(sh_tile(U_l1, 0, 130), sh_tile(U, 65536 * row + 128 * col, 512), rows, cols);
    sh_copy(sh_tile(V_l1, 0, 130), sh_tile(V, 65536 * row + 128 * col, 512), rows, cols);
    sh_wait_dma();
    for (sh_int step = 0; step < 2; step++) {
        const sh_int length = sh_min(128, 510 - 128 * col);
        const sh_int length_2 = sh_min(128, 510 - 128 * row);
        sh_wait_dma();
        sh_wait_stream(&U_east);
        sh_wait_stream(&U_north);
        sh_wait_stream(&U_south);
        sh_wait_stream(&U_west);
        sh_vector(compute_V, &(sh_vector_job){
            .registers = 2, .widest = SH_F32,
            .planes = 1, .rows = length_2, .cols = length,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&U_l1, 1, 0, 130, 1}, {&U_l1, 261, 0, 130, 1}, {&U_l1, 130, 0, 130, 1},
                         {&U_l1, 132, 0, 130, 1}, {&V_l1, 131, 0, 130, 1}},
        });
        if (row < 3) {
            sh_grant(&V_south, row + 1, col);
        }
        if (col < 3) {
            sh_grant(&V_west, row, col + 1);
        }
        if (col >= 1) {
            sh_grant(&V_east, row, col - 1);
        }
        if (row >= 1) {
            sh_grant(&V_north, row - 1, col);
        }
        sh_wait_vector();
        if (row >= 1) {
            sh_push(&V_south, row - 1, col, sh_tile(V_l1, 16771, 130), sh_tile(V_l1, 131, 130), 1, length);
        }
        if (col >= 1) {
            sh_push(&V_west, row, col - 1, sh_tile(V_l1, 259, 130), sh_tile(V_l1, 131, 130), length_2, 1);
        }
        if (col < 3) {
            sh_push(&V_east, row, col + 1, sh_tile(V_l1, 130, 130), sh_tile(V_l1, 258, 130), length_2, 1);
        }
        if (row < 3) {
            sh_push(&V_north, row + 1, col, sh_tile(V_l1, 1, 130), sh_tile(V_l1, 16641, 130), 1, length);
            sh_pop(&V_south, sh_tile(V_l1, 16771, 130), 1, length);
        }
        if (col < 3) {
            sh_pop(&V_west, sh_tile(V_l1, 259, 130), length_2, 1);
        }
        if (col >= 1) {
            sh_pop(&V_east, sh_tile(V_l1, 130, 130), length_2, 1);
        }
        if (row >= 1) {
            sh_pop(&V_north, sh_tile(V_l1, 1, 130), 1, length);
        }
        sh_wait_stream(&V_east);
        sh_wait_stream(&V_north);
        sh_wait_stream(&V_south);
        sh_wait_stream(&V_west);
        sh_vector(compute_U, &(sh_vector_job){
            .registers = 2, .widest = SH_F32,
            .planes = 1, .rows = length_2, .cols = length,
            /* buffer, first element, strides of planes, rows and columns */
            .operands = {{&V_l1, 1, 0, 130, 1}, {&V_l1, 261, 0, 130, 1}, {&V_l1, 130, 0, 130, 1},
                         {&V_l1, 132, 0, 130, 1}, {&U_l1, 131, 0, 130, 1}},
        });
        if (row < 3) {
            sh_grant(&U_south, row + 1, col);
        }
        if (col < 3) {
            sh_grant(&U_west, row, col + 1);
        }
        if (col >= 1) {
            sh_grant(&U_east, row, col - 1);
        }
        if (row >= 1) {
            sh_grant(&U_north, row - 1, col);
        }
        sh_wait_vector();
        if (row >= 1) {
            sh_push(&U_south, row - 1, col, sh_tile(U_l1, 16771, 130), sh_tile(U_l1, 131, 130), 1, length);
        }
        if (col >= 1) {
            sh_push(&U_west, row, col - 1, sh_tile(U_l1, 259, 130), sh_tile(U_l1, 131, 130), length_2, 1);
        }
        if (col < 3) {
            sh_push(&U_east, row, col + 1, sh_tile(U_l1, 130, 130), sh_tile(U_l1, 258, 130), length_2, 1);
        }
        if (row < 3) {
            sh_push(&U_north, row + 1, col, sh_tile(U_l1, 1, 130), sh_tile(U_l1, 16641, 130), 1, length);
            sh_pop(&U_south, sh_tile(U_l1, 16771, 130), 1, length);
        }
        if (col < 3) {
            sh_pop(&U_west, sh_tile(U_l1, 259, 130), length_2, 1);
        }
        if (col >= 1) {
            sh_pop(&U_east, sh_tile(U_l1, 130, 130), length_2, 1);
        }
        if (row >= 1) {
            sh_pop(&U_north, sh_tile(U_l1, 1, 130), 1, length);
        }
    }
    sh_wait_dma();
    sh_wait_stream(&U_east);
    sh_wait_stream(&U_north);
    sh_wait_stream(&U_south);
    sh_wait_stream(&U_west);
    sh_barrier();
    const sh_int rows_2 = sh_min(128, 510 - 128 * row);
    const sh_int cols_2 = sh_min(128, 510 - 128 * col);
    sh_copy(sh_tile(U, 65536 * row + 128 * col + 513, 512), sh_tile(U_l1, 131, 130), rows_2, cols_2);
    sh_copy(sh_tile(V, 65536 * row + 128 * col + 513, 512), sh_tile(V_l1, 131, 130), rows_2, cols_2);
    sh_wait_dma();
}
