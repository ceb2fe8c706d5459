#include "units.h"

#include "formats.h"
#include "machine.h"

typedef struct {
    bool is_running;
    Cycle done_at;
} Transposer;

static Transposer *transposers;

void open_transposers(void) { transposers = allocate(cluster_count, sizeof(Transposer)); }

/* The engine reads a square block row by row, an L1 line at a time, and writes it column by column. */
static Cycle job_cycles(sh_int rows, sh_int cols, int64_t size)
{
    int64_t side = sh_max(1, machine.l1_bytes_per_cycle / size);
    return machine.transposer_startup_cycles + rows * ceil_div(cols, side) + cols * ceil_div(rows, side);
}

void sh_transpose(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call(machine.control_job_cycles);
    Transposer *engine = &transposers[self->id];
    int64_t size = type_bytes(from.buffer->type);
    if (size > machine.transposer_largest_element_bytes || to.buffer->type != from.buffer->type)
        fault("the machine has no engine that transposes %s to %s", type_name(from.buffer->type),
              type_name(to.buffer->type));
    if (rows < 0 || cols < 0)
        fault("a transposition has a negative size");
    if (!rows || !cols)
        return;
    if (engine->is_running)
        fault("the transpose engine is started before its previous job was waited for");

    Span source = l1_span_of(from, 1, rows * cols, "the transpose engine");
    Span target = l1_span_of(to, 1, rows * cols, "the transpose engine");
    compute_with(&source, READS);
    hold(self, &source, READS, USER_TRANSPOSER);
    compute_with(&target, WRITES);
    hold(self, &target, WRITES, USER_TRANSPOSER);
    counters.l1_bytes += 2 * span_bytes(&source);
    if (!machine.timing_only) {
        char *write = contents(self, &target);
        const char *read = contents(self, &source);
        for (sh_int row = 0; row < rows; row++)
            for (sh_int col = 0; col < cols; col++)
                memcpy(write + (col * rows + row) * size, read + (row * cols + col) * size, size);
    }
    take_l1_from_mmu(self, 2.0 * span_bytes(&source) / machine.l1_bytes_per_cycle, true);
    *engine = (Transposer){true, now + job_cycles(rows, cols, size) + jitter()};
}

void sh_wait_transposer(void)
{
    begin_call(machine.control_wait_cycles);
    sleep_until(transposers[self->id].done_at);
    transposers[self->id].is_running = false;
    release(USER_TRANSPOSER);
}
