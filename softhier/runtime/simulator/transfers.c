/* The DMA calls of softhier.h. */
#include "admission.h"
#include "collectives.h"
#include "machine.h"
#include "memory.h"
#include "ordering.h"

static End end_in(const Cluster *cluster, Span span) { return (End){cluster, span, dma_user(self)}; }

/* The DMA clears, and copies within, L1 and the memories that it fills from HBM. */
static void check_reached(const sh_buffer *buffer)
{
    int memory = memory_of(buffer);
    if (memory != L1 && !machine.has_route[HBM][memory])
        fault("the DMA does not work within %s, where %s is", memory_name(memory), buffer->name);
}

void sh_copy(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call(machine.control_transfer_cycles);
    Request request = {.to = span_of(to, rows, cols), .from = span_of(from, rows, cols)};
    if (in_hbm(&request.to) && in_hbm(&request.from))
        fault("the DMA cannot copy from %s to %s, which are both in HBM", from.buffer->name, to.buffer->name);
    if (to.buffer->memory == from.buffer->memory)
        check_reached(to.buffer);
    else if (on_chip(&request.to) && on_chip(&request.from))
        fault("a copy from %s to %s is for a mover, not for the DMA", memory_name(memory_of(from.buffer)),
              memory_name(memory_of(to.buffer)));
    else
        check_route(memory_of(from.buffer), memory_of(to.buffer));
    request.comes_in = in_hbm(&request.from);
    copy_bytes(end_in(self, request.to), end_in(self, request.from));
    start_transfer(request);
}

void sh_clear(sh_place to, sh_int count)
{
    begin_call(machine.control_transfer_cycles);
    Request request = {.to = span_of(to, 1, count)};
    check_reached(to.buffer);
    copy_bytes(end_in(self, request.to), (End){0});
    start_transfer(request);
}

static Request between_l1s(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call(machine.control_transfer_cycles);
    const char *unit = "a transfer between clusters";
    return (Request){.to = l1_span_of(to, rows, cols, unit), .from = l1_span_of(from, rows, cols, unit)};
}

void sh_put(sh_int row, sh_int col, sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    Request request = between_l1s(to, from, rows, cols);
    request.peer = cluster_at(row, col);
    copy_bytes(end_in(request.peer, request.to), end_in(self, request.from));
    start_transfer(request);
}

void sh_get(sh_int row, sh_int col, sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    Request request = between_l1s(to, from, rows, cols);
    request.peer = cluster_at(row, col);
    request.comes_in = true;
    copy_bytes(end_in(self, request.to), end_in(request.peer, request.from));
    start_transfer(request);
}

void sh_multicast(sh_group group, sh_place to, sh_place from, sh_int count)
{
    begin_call(machine.control_transfer_cycles);
    start_transfer(multicast(&group, to, from, count, NULL));
}

void sh_reduce(sh_op op, sh_group group, sh_place to, sh_place from, sh_int count)
{
    begin_call(machine.control_transfer_cycles);
    start_transfer(reduction(op, &group, to, from, count, NULL));
}

void sh_wait_dma(void)
{
    begin_call(machine.control_wait_cycles);
    wait_for_transfers();
    release(dma_user(self));
    tick();
}
