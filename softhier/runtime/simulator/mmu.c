#include "units.h"

#include "formats.h"
#include "machine.h"
#include "profile.h"

#include <math.h>

typedef struct {
    bool is_running;
    double done_at;
} Mmu;

static Mmu *mmus;

void open_mmu(void) { mmus = allocate(cluster_count, sizeof(Mmu)); }

void take_l1_from_mmu(const Cluster *cluster, double cycles, bool is_local)
{
    if (now < mmus[cluster->id].done_at)
        mmus[cluster->id].done_at += is_local ? cycles : cycles * machine.mmu_conflict_share;
}

/* The array works through blocks of the product, the contracted dimension innermost. While it multiplies one, its
 * single L1 port fetches the next one's operands and swaps accumulator tiles; the slower of the two sets the pace. */
static Cycle job_cycles(const Product *product, double rate)
{
    int64_t height = machine.mmu_rows, width = machine.mmu_columns * (machine.mmu_pipeline + 1);
    int64_t across = ceil_div(product->n, width), previous_rows = 0;
    Cycle cycles = machine.mmu_startup_cycles + 2 * sh_min(height, product->m) + width;
    for (int64_t row = 0; row < product->m; row += height) {
        int64_t rows = sh_min(height, product->m - row);
        for (int64_t tile = 0; tile < across; tile++) {
            int64_t next_rows = tile + 1 < across ? rows : sh_max(0, sh_min(height, product->m - row - height));
            for (int64_t done = 0; done < product->k; done += product->block) {
                int64_t depth = sh_min(product->block, product->k - done);
                Cycle array = ceil(ceil_div(depth * (machine.mmu_pipeline + 1), width) * width / rate);
                Cycle memory = depth + (done + depth < product->k ? rows : 2 * next_rows) + (done ? 0 : previous_rows);
                cycles += sh_max(array, memory);
            }
            previous_rows = rows;
        }
    }
    return cycles + previous_rows;
}

static Span dense_operand(sh_place place, sh_int elements, Use use)
{
    Span span = l1_span_of(place, 1, elements, "the MMU");
    compute_with(&span, READS);
    if (use == WRITES)
        compute_with(&span, WRITES);
    hold(self, &span, use, USER_MMU);
    counters.l1_bytes += span_bytes(&span) * (use == WRITES ? 2 : 1);
    return span;
}

void sh_matmul(sh_place c, sh_place a, sh_place b, sh_int m, sh_int n, sh_int k)
{
    begin_call(machine.control_job_cycles);
    Mmu *mmu = &mmus[self->id];
    sh_type operand = a.buffer->type, accumulator = c.buffer->type;
    double rate = machine.mmu_rate[operand][accumulator];
    if (!rate || b.buffer->type != operand)
        fault("the machine has no MMU that adds %s times %s to %s", type_name(operand), type_name(b.buffer->type),
              type_name(accumulator));
    if (m < 0 || n < 0 || k < 0)
        fault("a product has a negative size");
    if (!m || !n || !k)
        return;
    if (mmu->is_running)
        fault("the MMU is started before its previous job was waited for");

    Span left = dense_operand(a, m * k, READS), right = dense_operand(b, k * n, READS);
    Span sum = dense_operand(c, m * n, WRITES);
    int64_t block = sh_max(1, machine.l1_bytes_per_cycle / type_bytes(operand));
    Product product = {operand, accumulator, m, n, k, block, machine.mmu_truncates};
    if (!machine.timing_only)
        multiply(&product, contents(self, &sum), contents(self, &left), contents(self, &right));

    *mmu = (Mmu){true, now + job_cycles(&product, rate) + jitter()};
    note_computed();
    counters.mmu_macs += m * n * k;
    counters.mmu_peak_cycles += (double)m * n * k / (machine.mmu_rows * machine.mmu_columns * rate);
}

void sh_wait_mmu(void)
{
    begin_call(machine.control_wait_cycles);
    while (now < mmus[self->id].done_at)
        sleep_until(ceil(mmus[self->id].done_at));
    mmus[self->id].is_running = false;
    release(USER_MMU);
}
