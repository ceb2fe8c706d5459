/* summa for softhier-4x4, DEPTH = 96, K = 600, M = 500, N = 440. Every cluster runs this program. */
#include "softhier.h"

/* A lies in blocks of 125x96 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_A(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 84000 * (block_0 / 2) + 12000 * block_1 + index, stride, block_0 % 2};
}

/* B lies in blocks of 96x110 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_B(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 21120 * block_0 + 10560 * (block_1 % 2) + index, stride, block_1 / 2};
}

/* C lies in blocks of 125x110 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_C(const sh_buffer *buffer, sh_int block_0, sh_int block_1, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 27520 * block_0 + 13760 * (block_1 % 2) + index, stride, block_1 / 2};
}

void sh_main(void)
{
    static const sh_buffer A = {"A", SH_F16, 168000, SH_SPREAD, 0};
    static const sh_buffer B = {"B", SH_F16, 147840, SH_SPREAD, 336000};
    static const sh_buffer C = {"C", SH_F16, 110080, SH_SPREAD, 631680};
    static const sh_buffer a = {"a", SH_F16, 2 * 12000, SH_L1, 31616};
    static const sh_buffer b = {"b", SH_F16, 2 * 10560, SH_L1, 79616};
    static const sh_buffer c = {"c", SH_F16, 13750, SH_L1, 4096};
    static const sh_stream a_stream = {"a_stream", .id = 0, .has_credits = 1};
    static const sh_stream b_stream = {"b_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_clear(sh_at(c, 0), 13750);
    for (sh_int k = -1; k < 7; k++) {
        if (k >= 0) {
            const sh_int slot = k % 2;
            sh_wait_stream(&a_stream);
            sh_wait_stream(&b_stream);
            sh_wait_mmu();
            const sh_int depth = sh_min(96, 600 - 96 * k);
            /* product = tt.matmul(sums, left, right) */
            sh_matmul(sh_at(c, 0), sh_at(a, 12000 * slot), sh_at(b, 10560 * slot), 125, 110, depth);
        }
        if (k < 6) {
            const sh_int slot = (k + 1) % 2;
            const sh_int peer_col = (k + row + 1) % 4;
            const sh_int length = sh_min(96, 504 - 96 * k);
            const sh_int peer_row = (3 * k + col + 5) % 4;
            if (col == peer_col) {
                sh_copy(sh_tile(a, 12000 * slot, length), in_A(&A, row, k + 1, 0, 96), 125, length);
            }
            if (row == peer_row) {
                sh_copy(sh_tile(b, 10560 * slot, 110), in_B(&B, k + 1, col, 0, 110), length, 110);
            }
            sh_wait_dma();
            if (col != peer_col) {
                sh_grant(&a_stream, row, peer_col);
            }
            if (row != peer_row) {
                sh_grant(&b_stream, peer_row, col);
            }
            if (col == peer_col) {
                sh_push_to_group(&a_stream, (sh_group){-1, 0}, sh_at(a, 12000 * slot), 125 * length);
            }
            if (row == peer_row) {
                sh_push_to_group(&b_stream, (sh_group){0, -1}, sh_at(b, 10560 * slot), 110 * length);
            }
            if (col != peer_col) {
                sh_pop(&a_stream, sh_at(a, 12000 * slot), 1, 125 * length);
            }
            if (row != peer_row) {
                sh_pop(&b_stream, sh_at(b, 10560 * slot), 1, 110 * length);
            }
        }
    }
    sh_wait_mmu();
    sh_copy(in_C(&C, row, col, 0, 110), sh_tile(c, 0, 110), 125, 110);
    sh_wait_dma();
}
