#include "dma.h"

#include "formats.h"
#include "machine.h"

enum { COUNTER_BYTES = 4 };

typedef struct Transfer {
    Cluster *issuer, *receiver;
    Span to, from; /* zeros come from a span without a buffer, and a counter has none at either end */
    bool is_local;
    Route route;
    Cycle ready_at;
    int64_t row, offset; /* where its next burst starts */
    int64_t bursts_in_flight;
    Action done;
    void *subject;
    struct Transfer *next;
} Transfer;

typedef struct {
    Transfer *first, *last; /* those that are not yet sent off completely */
    int64_t queued, unfinished;
    int64_t flits_in_flight, bursts_in_flight;
    bool reads_hbm; /* true of the bursts in flight */
    bool is_scheduled;
    Cycle free_at;
} Engine;

static Engine *engines;

void open_dma(void) { engines = allocate(cluster_count, sizeof(Engine)); }

static bool in_hbm(const Span *span) { return span->buffer && !in_l1(span); }
static bool is_sent_off(const Transfer *transfer) { return transfer->row == transfer->to.rows; }

static void move_bytes(const Transfer *transfer)
{
    const Span *to = &transfer->to, *from = &transfer->from;
    if (machine.timing_only || !to->buffer)
        return;
    char *target = contents(transfer->receiver, to);
    if (!from->buffer) {
        memset(target, 0, to->row_bytes);
        return;
    }
    const char *source = contents(transfer->issuer, from);
    for (int64_t row = 0; row < to->rows; row++)
        memmove(target + row * to->stride, source + row * from->stride, to->row_bytes);
}

static void finish(Transfer *transfer)
{
    move_bytes(transfer);
    if (transfer->done)
        transfer->done(transfer->subject);
    engines[transfer->issuer->id].unfinished--;
    wake(transfer->issuer);
    free(transfer->route.links);
    free(transfer);
}

static void send_next_burst(void *subject);

static void keep_sending(Engine *engine)
{
    if (engine->is_scheduled || !engine->first)
        return;
    engine->is_scheduled = true;
    schedule(sh_max(engine->free_at, engine->first->ready_at), send_next_burst, engine);
}

static void burst_arrived(void *subject)
{
    Packet *packet = subject;
    Transfer *transfer = packet->owner;
    Engine *engine = &engines[transfer->issuer->id];
    engine->flits_in_flight -= packet->flits;
    engine->bursts_in_flight--;
    free(packet);
    if (!--transfer->bursts_in_flight && is_sent_off(transfer))
        finish(transfer);
    keep_sending(engine);
}

/* Takes a piece of a long row, or several short rows, off the transfer. It lies at the transfer's far end. */
static Span cut_burst(Transfer *transfer, int64_t width)
{
    Span burst = in_hbm(&transfer->from) ? transfer->from : transfer->to;
    int64_t row_bytes = burst.row_bytes;
    burst.start += transfer->row * burst.stride + transfer->offset;
    burst.row_bytes = sh_min(row_bytes - transfer->offset, machine.dma_burst_bytes);
    int64_t rows_that_fit = machine.dma_burst_bytes / (ceil_div(row_bytes, width) * width);
    burst.rows = sh_max(1, sh_min(rows_that_fit, burst.rows - transfer->row));
    transfer->offset += burst.row_bytes;
    if (transfer->offset == row_bytes) {
        transfer->offset = 0;
        transfer->row += burst.rows;
    }
    return burst;
}

static void send_next_burst(void *subject)
{
    Engine *engine = subject;
    Transfer *transfer = engine->first;
    engine->is_scheduled = false;
    bool reads_hbm = in_hbm(&transfer->from);
    bool changes_side = engine->bursts_in_flight && engine->reads_hbm != reads_hbm;
    if (changes_side || engine->flits_in_flight >= machine.noc_outstanding_flits)
        return; /* until the next burst arrives */

    int64_t width = transfer->is_local ? machine.l1_bytes_per_cycle : machine.noc_link_bytes;
    Span burst = cut_burst(transfer, width);
    int64_t flits_per_row = ceil_div(burst.row_bytes, width);
    engine->free_at = now + burst.rows * sh_max(flits_per_row, transfer->to.rows > 1 ? machine.dma_row_cycles : 1);

    Packet *packet = allocate(1, sizeof(Packet));
    *packet = (Packet){.route = &transfer->route,
                       .flits = transfer->is_local ? 0 : burst.rows * flits_per_row,
                       .hbm = in_hbm(&burst) ? burst : (Span){0},
                       .use = reads_hbm ? READS : WRITES,
                       .tail = engine->free_at,
                       .arrived = burst_arrived,
                       .owner = transfer};
    engine->reads_hbm = reads_hbm;
    engine->flits_in_flight += packet->flits;
    engine->bursts_in_flight++;
    transfer->bursts_in_flight++;
    send_packet(packet, now);

    if (is_sent_off(transfer)) {
        engine->first = transfer->next;
        if (engine->queued-- == machine.dma_queue_depth)
            wake(transfer->issuer);
    }
    keep_sending(engine);
}

static void count_traffic(const Span *span, int64_t *hbm_bytes)
{
    if (span->buffer)
        *(in_l1(span) ? &counters.l1_bytes : hbm_bytes) += span_bytes(span);
}

static bool is_dense(const Span *span) { return span->stride == span->row_bytes; }

static void make_one_row(Span *span)
{
    span->row_bytes = span_bytes(span);
    span->rows = 1;
}

static void start(Transfer request)
{
    Engine *engine = &engines[self->id];
    while (engine->queued == machine.dma_queue_depth)
        block("room in its DMA queue", "");
    if (is_dense(&request.to) && is_dense(&request.from)) {
        make_one_row(&request.to);
        make_one_row(&request.from);
    }
    count_traffic(&request.from, &counters.hbm_read_bytes);
    count_traffic(&request.to, &counters.hbm_write_bytes);

    Transfer *transfer = allocate(1, sizeof(Transfer));
    *transfer = request;
    transfer->issuer = self;
    transfer->ready_at = now + machine.dma_startup_cycles;
    if (in_hbm(&request.from))
        transfer->route = route_to_hbm(self, request.from.buffer->memory, READS);
    else if (in_hbm(&request.to))
        transfer->route = route_to_hbm(self, request.to.buffer->memory, WRITES);
    else
        transfer->route = route_between(self, request.receiver);
    transfer->is_local = !transfer->route.hops;

    *(engine->first ? &engine->last->next : &engine->first) = transfer;
    engine->last = transfer;
    engine->queued++;
    engine->unfinished++;
    keep_sending(engine);
}

static void claim(const Span *span, Use use)
{
    check_free(self, span, use);
    hold(self, span, use, USER_DMA);
}

static void check_same_type(const Span *to, const Span *from)
{
    if (to->buffer->type != from->buffer->type)
        fault("the DMA cannot convert %s (%s) to %s (%s)", from->buffer->name, type_name(from->buffer->type),
              to->buffer->name, type_name(to->buffer->type));
}

void sh_copy(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call();
    Transfer request = {.receiver = self, .to = span_of(to, rows, cols), .from = span_of(from, rows, cols)};
    check_same_type(&request.to, &request.from);
    if (!in_l1(&request.to) && !in_l1(&request.from))
        fault("the DMA cannot copy from %s to %s, which are both in HBM", from.buffer->name, to.buffer->name);
    if (!request.to.rows)
        return;
    claim(&request.from, READS);
    claim(&request.to, WRITES);
    start(request);
}

void sh_clear(sh_place to, sh_int count)
{
    begin_call();
    Transfer request = {.receiver = self, .to = l1_span_of(to, 1, count, "clearing")};
    if (!request.to.rows)
        return;
    claim(&request.to, WRITES);
    start(request);
}

void dma_write_remote(Cluster *receiver, Span to, Span from, Action done, void *subject)
{
    check_same_type(&to, &from);
    claim(&from, READS);
    start((Transfer){.receiver = receiver, .to = to, .from = from, .done = done, .subject = subject});
}

void dma_signal(Cluster *receiver, Action done, void *subject)
{
    Span counter = {.rows = 1, .row_bytes = COUNTER_BYTES};
    start((Transfer){.receiver = receiver, .to = counter, .done = done, .subject = subject});
}

void sh_wait_dma(void)
{
    begin_call();
    while (engines[self->id].unfinished)
        block("its DMA", "");
    release(self, USER_DMA);
}
