#include "memory.h"

#include "formats.h"
#include "machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POISON = 0xff }; /* not a number, in every floating-point format */

typedef struct {
    Span span;
    Use use;
    int user, line;
} Hold;

typedef struct {
    char *bytes;
    int64_t poisoned_bytes;
    Hold *holds;
    int hold_count, hold_capacity;
} Scratchpad;

static Scratchpad *scratchpads;
static char *hbm;

static char *map(int64_t bytes, int flags, int file)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    if (memory == MAP_FAILED)
        stop("the host cannot map %" PRId64 " bytes of simulated memory", bytes);
    return memory;
}

void open_memories(const char *hbm_image)
{
    scratchpads = allocate(cluster_count, sizeof(Scratchpad));
    if (machine.timing_only)
        return;
    for (int id = 0; id < cluster_count; id++)
        scratchpads[id].bytes = map(machine.l1_bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    int file = open(hbm_image, O_RDWR);
    if (file < 0)
        stop("cannot open %s", hbm_image);
    hbm = map(lseek(file, 0, SEEK_END), MAP_SHARED, file);
    close(file);
}

static void check_placement(const sh_buffer *buffer)
{
    int64_t end = buffer->offset + buffer->length * type_bytes(buffer->type);
    if (buffer->offset % type_bytes(buffer->type))
        fault("%s is not aligned to its elements", buffer->name);
    if (buffer->memory == SH_L1) {
        if (buffer->offset < machine.l1_reserved_bytes || end > machine.l1_bytes)
            fault("%s lies outside the usable part of L1", buffer->name);
        counters.l1_peak_bytes = sh_max(counters.l1_peak_bytes, end);
    } else if (buffer->memory < 0 || buffer->memory >= machine.controller_count || buffer->offset < 0 ||
               end > machine.controllers[buffer->memory].used_bytes) {
        fault("%s lies outside the HBM that the arrays were placed in", buffer->name);
    }
}

Span span_of(sh_place place, sh_int rows, sh_int cols)
{
    const sh_buffer *buffer = place.buffer;
    if (rows < 0 || cols < 0)
        fault("a tile of %s has %" PRId64 " x %" PRId64 " elements", buffer->name, rows, cols);
    if (!rows || !cols)
        return (Span){.buffer = buffer};
    check_placement(buffer);
    if (place.stride < 0)
        fault("a tile of %s has a negative stride", buffer->name);
    sh_int last = place.index + (rows - 1) * place.stride + cols - 1;
    if (place.index < 0 || last >= buffer->length)
        fault("out of bounds: elements %" PRId64 " to %" PRId64 " of %s, which has %" PRId64, place.index, last,
              buffer->name, buffer->length);
    int64_t size = type_bytes(buffer->type);
    return (Span){buffer, buffer->offset + place.index * size, rows, cols * size, place.stride * size};
}

Span l1_span_of(sh_place place, sh_int rows, sh_int cols, const char *unit)
{
    if (place.buffer->memory != SH_L1)
        fault("%s reaches only L1, but %s is in HBM", unit, place.buffer->name);
    return span_of(place, rows, cols);
}

static int64_t span_end(const Span *span) { return span->start + (span->rows - 1) * span->stride + span->row_bytes; }

char *contents(const Cluster *cluster, const Span *span)
{
    if (!in_l1(span))
        return hbm + machine.controllers[span->buffer->memory].image_offset + span->start;
    /* Poisoning on demand keeps the host from backing L1 that the program never uses. */
    Scratchpad *l1 = &scratchpads[cluster->id];
    int64_t end = span->buffer->offset + span->buffer->length * type_bytes(span->buffer->type);
    if (end > l1->poisoned_bytes) {
        memset(l1->bytes + l1->poisoned_bytes, POISON, end - l1->poisoned_bytes);
        l1->poisoned_bytes = end;
    }
    return l1->bytes + span->start;
}

static bool overlap(const Span *a, const Span *b)
{
    if (a->start >= span_end(b) || b->start >= span_end(a))
        return false;
    if (a->rows > b->rows)
        return overlap(b, a);
    if (b->stride <= b->row_bytes && a->rows == 1)
        return true;
    for (int64_t row = 0; row < a->rows; row++) {
        int64_t from = a->start + row * a->stride - b->start, to = from + a->row_bytes;
        /* The first row of b that ends after `from` is the only candidate. */
        int64_t candidate = from < b->row_bytes ? 0 : b->stride ? (from - b->row_bytes) / b->stride + 1 : b->rows;
        if (candidate < b->rows && candidate * b->stride < to)
            return true;
    }
    return false;
}

static const char *user_name(int user)
{
    static const char *const names[] = {"DMA transfer", "MMU job", "vector job", "stream transfer"};
    return names[sh_min(user, USER_STREAM)];
}

void check_free(const Cluster *cluster, const Span *span, Use use)
{
    const Scratchpad *l1 = &scratchpads[cluster->id];
    if (!in_l1(span) || !span->rows)
        return;
    for (int i = 0; i < l1->hold_count; i++) {
        const Hold *held = &l1->holds[i];
        if ((use == WRITES || held->use == WRITES) && overlap(span, &held->span))
            fault("%s of cluster (%d,%d) is %s while the %s of line %d, not yet waited for, %s %s",
                  span->buffer->name, cluster->row, cluster->col, use == WRITES ? "written" : "read",
                  user_name(held->user), held->line, held->use == WRITES ? "writes" : "reads", held->span.buffer->name);
    }
}

void hold(const Cluster *cluster, const Span *span, Use use, int user)
{
    Scratchpad *l1 = &scratchpads[cluster->id];
    if (!in_l1(span) || !span->rows)
        return;
    if (l1->hold_count == l1->hold_capacity)
        l1->holds = resize(l1->holds, l1->hold_capacity = 2 * l1->hold_capacity + 8, sizeof(Hold));
    l1->holds[l1->hold_count++] = (Hold){*span, use, user, self->line};
}

void release(const Cluster *cluster, int user)
{
    Scratchpad *l1 = &scratchpads[cluster->id];
    int kept = 0;
    for (int i = 0; i < l1->hold_count; i++)
        if (l1->holds[i].user != user)
            l1->holds[kept++] = l1->holds[i];
    l1->hold_count = kept;
}

void check_all_released(void)
{
    for (int id = 0; id < cluster_count; id++)
        if (scratchpads[id].hold_count) {
            const Hold *held = scratchpads[id].holds;
            fault_at(&clusters[id], held->line, "the program ends without waiting for this %s on %s",
                     user_name(held->user), held->span.buffer->name);
        }
}
