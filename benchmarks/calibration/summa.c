/* SUMMA on one group, after METHOD.md. Sizes, tiles, the mesh's side and the buffers A, B and C come first. */
enum { A_TILE = TILE_M * TILE_K, B_TILE = TILE_K * TILE_N, C_TILE = TILE_M * TILE_N, STEPS = K / TILE_K };

static const sh_buffer a = {"a", SH_F16, 2 * A_TILE, SH_L1, 0};
static const sh_buffer b = {"b", SH_F16, 2 * B_TILE, SH_L1, 4 * A_TILE};
static const sh_buffer c = {"c", SH_F16, 2 * C_TILE, SH_L1, 4 * (A_TILE + B_TILE)};

/* Where a cluster's C tile starts. */
typedef struct {
    sh_int row, col;
} Corner;

/* The original keeps its 64-bit addresses in a structure on the stack, and works each one out anew. These are the cycles
 * that this takes before each call, read from the cycle counter in GVSoC. They do not change with the sizes. */
enum { BEFORE_A = 135, BEFORE_B = 112, BEFORE_MULTICAST = 25, BEFORE_BARRIER = 25, BEFORE_TURN = 85, BEFORE_STORE = 75 };

static void work_out_addresses(int cycles)
{
    while (cycles--)
        sh_binary(SH_ADD, SH_I32, sh_integer(0), sh_integer(0));
}

static void spread_panel(Corner corner, sh_int step)
{
    sh_int slot = step % 2;
    if (sh_row() != sh_col())
        return;
    work_out_addresses(BEFORE_A);
    sh_copy(sh_tile(a, slot * A_TILE, TILE_K), sh_tile(A, corner.row * K + step * TILE_K, K), TILE_M, TILE_K);
    sh_wait_dma();
    work_out_addresses(BEFORE_MULTICAST);
    sh_multicast(SH_OWN_ROW, sh_at(a, slot * A_TILE), sh_at(a, slot * A_TILE), A_TILE);
    sh_wait_dma();
    work_out_addresses(BEFORE_B);
    sh_copy(sh_tile(b, slot * B_TILE, TILE_N), sh_tile(B, step * TILE_K * N + corner.col, N), TILE_K, TILE_N);
    sh_wait_dma();
    work_out_addresses(BEFORE_MULTICAST);
    sh_multicast(SH_OWN_COL, sh_at(b, slot * B_TILE), sh_at(b, slot * B_TILE), B_TILE);
    sh_wait_dma();
}

static void store(Corner corner, sh_int slot)
{
    work_out_addresses(BEFORE_STORE);
    sh_copy(sh_tile(C, corner.row * N + corner.col, N), sh_tile(c, slot * C_TILE, TILE_N), TILE_M, TILE_N);
    sh_wait_dma();
}

void sh_main(void)
{
    const sh_int turns = STEPS < SIDE ? STEPS : SIDE, own_turn = (sh_row() + SIDE - 1 - sh_col()) % SIDE % turns;
    Corner finished = {0, 0};
    sh_int tiles = 0;
    sh_start_timer();
    sh_barrier();
    sh_barrier();
    sh_clear(sh_at(c, 0), 2 * C_TILE);
    sh_wait_dma();
    for (sh_int m = 0; m < M; m += SIDE * TILE_M)
        for (sh_int n = 0; n < N; n += SIDE * TILE_N, tiles++) {
            Corner corner = {m + sh_row() * TILE_M, n + sh_col() * TILE_N};
            spread_panel(corner, 0);
            for (sh_int step = 0; step < STEPS; step++) {
                work_out_addresses(BEFORE_BARRIER);
                sh_wait_mmu();
                sh_barrier();
                sh_matmul(sh_at(c, tiles % 2 * C_TILE), sh_at(a, step % 2 * A_TILE), sh_at(b, step % 2 * B_TILE), TILE_M,
                          TILE_N, TILE_K);
                if (step + 1 < STEPS)
                    spread_panel(corner, step + 1);
                work_out_addresses(tiles ? BEFORE_TURN : 0);
                /* Once all have had their turn, the original lets every cluster store in every step. */
                if (tiles && (step == own_turn || step >= turns)) {
                    store(finished, (tiles + 1) % 2);
                    sh_clear(sh_at(c, (tiles + 1) % 2 * C_TILE), C_TILE);
                    sh_wait_dma();
                }
            }
            sh_wait_mmu();
            sh_barrier();
            finished = corner;
        }
    store(finished, (tiles + 1) % 2);
    sh_barrier();
    sh_stop_timer();
}
