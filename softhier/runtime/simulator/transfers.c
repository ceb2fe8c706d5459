/* The DMA calls of softhier.h. */
#include "arithmetic.h"
#include "dma.h"
#include "formats.h"
#include "machine.h"
#include "memory.h"
#include "ordering.h"
#include "written.h"

static End end_in(const Cluster *cluster, Span span) { return (End){cluster, span, dma_user(self)}; }

static void start(Request request)
{
    if (request.to.rows)
        dma_start(request);
}

void sh_copy(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call();
    Request request = {.to = span_of(to, rows, cols), .from = span_of(from, rows, cols)};
    if (in_hbm(&request.to) && in_hbm(&request.from))
        fault("the DMA cannot copy from %s to %s, which are both in HBM", from.buffer->name, to.buffer->name);
    request.comes_in = in_hbm(&request.from);
    copy_bytes(end_in(self, request.to), end_in(self, request.from));
    start(request);
}

void sh_clear(sh_place to, sh_int count)
{
    begin_call();
    Request request = {.to = l1_span_of(to, 1, count, "clearing")};
    copy_bytes(end_in(self, request.to), (End){0});
    start(request);
}

static Request between_l1s(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call();
    const char *unit = "a transfer between clusters";
    return (Request){.to = l1_span_of(to, rows, cols, unit), .from = l1_span_of(from, rows, cols, unit)};
}

void sh_put(sh_int row, sh_int col, sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    Request request = between_l1s(to, from, rows, cols);
    request.peer = cluster_at(row, col);
    copy_bytes(end_in(request.peer, request.to), end_in(self, request.from));
    start(request);
}

void sh_get(sh_int row, sh_int col, sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    Request request = between_l1s(to, from, rows, cols);
    request.peer = cluster_at(row, col);
    request.comes_in = true;
    copy_bytes(end_in(self, request.to), end_in(request.peer, request.from));
    start(request);
}

static Request collective(sh_group *group, sh_place to, sh_place from, sh_int count)
{
    Request request = between_l1s(to, from, 1, count);
    if (!machine.noc_multicast)
        fault("the machine's network can neither multicast nor reduce");
    request.group = group;
    return request;
}

void sh_multicast(sh_group group, sh_place to, sh_place from, sh_int count)
{
    Request request = collective(&group, to, from, count);
    bool is_in_place = to.buffer == from.buffer && to.index == from.index;
    FOR_EACH_MEMBER(member, group)
        if (member != self || !is_in_place)
            copy_bytes(end_in(member, request.to), end_in(self, request.from));
    start(request);
}

void sh_reduce(sh_op op, sh_group group, sh_place to, sh_place from, sh_int count)
{
    Request request = collective(&group, to, from, count);
    sh_type type = from.buffer->type;
    if ((op != SH_ADD && op != SH_MAX) || type_bytes(type) != 2 || to.buffer->type != type)
        fault("the network only adds, or takes the maximum of, 16-bit elements of one type");
    if (!count)
        return;
    check_free(self, &request.to, WRITES);
    sh_value *total = allocate(2 * count, sizeof(sh_value)), *part = total;
    FOR_EACH_MEMBER(member, group) {
        check_free(member, &request.from, READS);
        check_defined(member, &request.from);
        hold(member, &request.from, READS, dma_user(self));
        counters.l1_bytes += span_bytes(&request.from);
        counters.stream_bytes += member == self ? 0 : span_bytes(&request.from);
        if (machine.timing_only)
            continue;
        load_values(part, contents(member, &request.from), type, count, 1);
        if (part != total)
            apply_operation(op, type, total, total, part, count);
        part = total + count;
    }
    hold(self, &request.to, WRITES, dma_user(self));
    mark_written(self, &request.to);
    counters.l1_bytes += span_bytes(&request.to);
    if (!machine.timing_only)
        store_values(contents(self, &request.to), total, type, count, 1);
    free(total);
    request.comes_in = true;
    start(request);
}

void sh_wait_dma(void)
{
    begin_call();
    dma_wait();
    release(dma_user(self));
    tick();
}
