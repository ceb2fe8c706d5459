#include "hbm.h"

#include "machine.h"

#include <math.h>

typedef struct {
    int64_t open_row;
    double opened_at;
} Bank;

typedef struct {
    double free_at;
    Use direction;
    Bank *banks;
} Channel;

static Channel *channels;
static int channel_count;

void open_hbm(void)
{
    channel_count = machine.controller_count * machine.hbm_channels_per_controller;
    channels = allocate(channel_count, sizeof(Channel));
    for (int i = 0; i < channel_count; i++)
        channels[i].banks = allocate(1 << __builtin_popcountll(machine.hbm_bank_mask), sizeof(Bank));
}

/* Every digit of the address takes part, so that no stride keeps hitting one channel. */
static int channel_of(int64_t piece)
{
    int64_t count = machine.hbm_channels_per_controller, mixed = 0;
    if (count & (count - 1)) {
        for (; piece; piece /= count)
            mixed += piece % count;
        return mixed % count;
    }
    for (; piece && count > 1; piece >>= __builtin_ctzll(count))
        mixed ^= piece;
    return mixed & (count - 1);
}

/* When the row of this address within the channel is open. A bank opens one row after another. */
static double open_row(Channel *channel, int64_t address)
{
    int number = 0;
    for (int64_t bits = machine.hbm_bank_mask; bits; bits &= bits - 1)
        number = 2 * number + !!(address & bits & -bits);
    Bank *bank = &channel->banks[number];
    int64_t row = address / machine.hbm_row_bytes;
    if (bank->open_row != row)
        *bank = (Bank){row, fmax(now, bank->opened_at + machine.hbm_row_cycles)};
    return bank->opened_at;
}

/* After a pause, a channel has closed its rows. It has also begun to refresh, if the pause has met the time for that. */
static double wake_cycles(const Channel *channel)
{
    double pause = channel->free_at ? now - channel->free_at : INFINITY;
    if (pause <= machine.hbm_latency_cycles + machine.hbm_wake_cycles)
        return 0;
    return machine.hbm_wake_cycles + machine.hbm_refresh_cycles * fmin(1, pause / machine.hbm_refresh_interval_cycles);
}

static double serve(Channel *channel, int64_t address, int64_t bytes, Use use)
{
    double start = fmax(now + (use == READS ? wake_cycles(channel) : 0),
                        channel->free_at + (channel->direction != use ? machine.hbm_turnaround_cycles : 0));
    channel->direction = use;
    channel->free_at = start + (double)bytes / machine.hbm_channel_bytes_per_cycle;
    /* Nobody waits for a write's answer, so the controller can sort writes by row. */
    return use == READS ? fmax(channel->free_at, open_row(channel, address)) : channel->free_at;
}

Cycle use_hbm(const Span *span, Use use)
{
    int64_t count = machine.hbm_channels_per_controller, piece = machine.hbm_interleave_bytes;
    int64_t access = machine.hbm_access_bytes;
    Channel *own = channels + span->buffer->memory * count;
    double done = 0;
    for (int64_t row = 0; row < span->rows; row++) {
        int64_t at = span->start + row * span->stride, row_end = at + span->row_bytes;
        for (int64_t number = at / piece, next; at < row_end; at = next, number++) {
            next = sh_min(row_end, (number + 1) * piece);
            int64_t bytes = (ceil_div(next, access) - at / access) * access;
            done = fmax(done, serve(&own[channel_of(number)], number / count * piece, bytes, use));
        }
    }
    /* A write is over for its sender once it has room in the channel's queue. */
    return use == READS ? done : done - machine.hbm_write_queue_bytes / machine.hbm_channel_bytes_per_cycle;
}

Cycle hbm_idle_at(void)
{
    Cycle idle = 0;
    for (int i = 0; i < channel_count; i++)
        idle = sh_max(idle, channels[i].free_at);
    return idle;
}
