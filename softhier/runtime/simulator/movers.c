/* Copies between two memories of a cluster. */
#include "memory.h"

void sh_move(sh_place to, sh_place from, sh_int rows, sh_int cols)
{
    begin_call(machine.control_transfer_cycles);
    Span target = span_of(to, rows, cols), source = span_of(from, rows, cols);
    int goal = memory_of(to.buffer), origin = memory_of(from.buffer);
    if (goal == HBM || origin == HBM || goal == origin)
        fault("a copy from %s to %s is for the DMA, not for a mover", memory_name(origin), memory_name(goal));
    check_route(origin, goal);
    if (!target.rows)
        return;

    int mover = SH_MOVER(from.buffer->memory, to.buffer->memory);
    enter_pipeline(mover, "");
    copy_bytes((End){self, target, mover}, (End){self, source, mover});
    int64_t rate = sh_min(machine.memories.items[goal].bytes_per_cycle, machine.memories.items[origin].bytes_per_cycle);
    bool is_one_row = target.stride == target.row_bytes && source.stride == source.row_bytes;
    Cycle cycles = is_one_row ? ceil_div(span_bytes(&target), rate) : rows * ceil_div(target.row_bytes, rate);
    queue_job(mover, machine.pipelines_move_cycles + cycles);
}

void sh_wait_mover(void)
{
    begin_call(machine.control_wait_cycles);
    for (int mover = SH_FIRST_MOVER; mover < PIPELINE_COUNT; mover++)
        wait_for_pipeline(mover);
}
