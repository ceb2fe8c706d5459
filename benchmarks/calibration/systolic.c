/* The output-stationary systolic product in lock step, after METHOD.md: like the original, only its traffic is right.
 * Sizes, tiles, the mesh's side and a buffer for each HBM node, in the arrays west and south, come first. */
enum { A_TILE = TILE_M * TILE_K, B_TILE = TILE_K * TILE_N, C_TILE = TILE_M * TILE_N, STEPS = K / TILE_K };
enum { C_TILES = M / (SIDE * TILE_M) * (N / (SIDE * TILE_N)), BUSY_STEPS = C_TILES * (STEPS + 1) };

static const sh_buffer a = {"a", SH_F16, 2 * A_TILE, SH_L1, 0};
static const sh_buffer b = {"b", SH_F16, 2 * B_TILE, SH_L1, 4 * A_TILE};
static const sh_buffer c = {"c", SH_F16, C_TILE, SH_L1, 4 * (A_TILE + B_TILE)};

/* The second step of each C tile has no pair of operands: it stores the tile before. */
static int has_pair(sh_int step) { return step >= 0 && step < BUSY_STEPS && step % (STEPS + 1) != 1; }
static sh_int pair_of(sh_int step) { return step / (STEPS + 1) * STEPS + sh_max(0, step % (STEPS + 1) - 1); }

static void fetch(sh_int pair)
{
    sh_place own_a = sh_at(a, pair % 2 * A_TILE), own_b = sh_at(b, pair % 2 * B_TILE);
    if (sh_col())
        sh_get(sh_row(), sh_col() - 1, own_a, own_a, 1, A_TILE);
    else
        sh_copy(own_a, sh_at(west[sh_row()], pair * A_TILE), 1, A_TILE);
    if (sh_row())
        sh_get(sh_row() - 1, sh_col(), own_b, own_b, 1, B_TILE);
    else
        sh_copy(own_b, sh_at(south[sh_col()], pair * B_TILE), 1, B_TILE);
}

void sh_main(void)
{
    sh_clear(sh_at(c, 0), C_TILE);
    sh_wait_dma();
    sh_start_timer();
    sh_barrier();
    for (sh_int time = 0; time < BUSY_STEPS + 2 * SIDE; time++) {
        sh_int step = time - sh_row() - sh_col(), tile = step / (STEPS + 1);
        if (has_pair(step - 1) && step % (STEPS + 1) != 1)
            sh_matmul(sh_at(c, 0), sh_at(a, pair_of(step - 1) % 2 * A_TILE), sh_at(b, pair_of(step - 1) % 2 * B_TILE), TILE_M,
                      TILE_N, TILE_K);
        else if (has_pair(step - 2) && step % (STEPS + 1) == 2)
            sh_matmul(sh_at(c, 0), sh_at(a, pair_of(step - 2) % 2 * A_TILE), sh_at(b, pair_of(step - 2) % 2 * B_TILE), TILE_M,
                      TILE_N, TILE_K);
        if (has_pair(step)) {
            fetch(pair_of(step));
        } else if (tile > 0 && step <= BUSY_STEPS + 1 && step % (STEPS + 1) == 1) {
            sh_int place = C_TILES * STEPS * B_TILE + ((tile - 1) * SIDE + sh_row()) * C_TILE;
            sh_copy(sh_at(south[sh_col()], place), sh_at(c, 0), 1, C_TILE);
            sh_wait_dma();
            sh_clear(sh_at(c, 0), tile < C_TILES ? C_TILE : 0);
        }
        sh_wait_dma();
        sh_wait_mmu();
        sh_barrier();
    }
    sh_stop_timer();
}
