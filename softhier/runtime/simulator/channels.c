#include "channels.h"

#include "machine.h"

#include <math.h>

/* A request's bytes in one row of one bank. */
typedef struct Part {
    HbmRequest *request; /* NULL for a write that has been answered */
    Use use;
    int64_t bytes, row, age;
    struct Bank *bank;
    double enters_at, done_at; /* `done_at` is 0 until the part is served. */
    struct Part *next;         /* at the channel's entrance, and then in its bank */
    struct Part *last_of_row;  /* set only in the first part of each row in a bank */
    struct Part *next_read;
} Part;

typedef struct Bank {
    Part *first; /* The parts of one row follow one another. */
    int64_t open_row;
    double opened_at, closable_at, ready_at;
} Bank;

struct Channel {
    Part *first_outside, *last_outside;
    Part *first_read, *last_read; /* the reads that are not yet answered */
    Bank *banks, **busy;
    int busy_count;
    int64_t queued_bytes, unserved_bytes, all_bytes; /* `unserved_bytes` includes the parts at the entrance. */
    int64_t held_writes;                             /* the writes that have found no room in the queue */
    double entrance_free_at, started_at, free_at, answered_at;
    Use direction;
    bool is_scheduled;
};

static Part *unused;

static double cycles_for(int64_t bytes) { return (double)bytes / machine.hbm_channel_bytes_per_cycle; }
double access_cycles(void) { return cycles_for(machine.hbm_access_bytes); }
Cycle busy_cycles(const Channel *channel) { return ceil(cycles_for(channel->all_bytes)); }

Channel *new_channel(void)
{
    int banks = 1 << __builtin_popcountll(machine.hbm_bank_mask);
    Channel *channel = allocate(1, sizeof(Channel));
    channel->banks = allocate(banks, sizeof(Bank));
    channel->busy = allocate(banks, sizeof(Bank *));
    return channel;
}

void answer(HbmRequest *request, double when)
{
    request->answered_at = sh_max(request->answered_at, when);
    if (!--request->unanswered)
        request->answered(request);
}

static void recycle(Part *part)
{
    part->next = unused;
    unused = part;
}

/* Opens the row of the bank's first part. A bank does that while other banks use the channel. */
static void open_first_row(Bank *bank, double when)
{
    if (bank->open_row != bank->first->row) {
        double ready = later_of(when, bank->closable_at) + machine.hbm_wake_cycles;
        bank->opened_at = later_of(ready, bank->opened_at + machine.hbm_row_cycles);
        bank->open_row = bank->first->row;
    }
    bank->ready_at = later_of(when, bank->opened_at);
}

/* Charges a refresh after a pause. An idle channel begins to refresh when one is due, and goes on until a request
 * comes. When it is due depends on all that ran before the kernel, so each pause costs the mean wait. */
static void end_pause(Channel *channel, double when)
{
    double chance = channel->free_at ? (when - channel->free_at) / machine.hbm_refresh_interval_cycles : 1;
    if (chance > 0)
        channel->free_at = when + (chance < 1 ? chance : 1) * machine.hbm_refresh_cycles;
}

static void admit(Channel *channel, double when)
{
    Part *part = channel->first_outside, **link = &part->bank->first;
    channel->first_outside = part->next;
    channel->queued_bytes += part->bytes;
    if (!channel->busy_count)
        end_pause(channel, when);
    while (*link && (*link)->row != part->row)
        link = &(*link)->last_of_row->next;
    Part *first_of_row = *link ? *link : part;
    link = *link ? &first_of_row->last_of_row->next : link;
    part->next = *link;
    *link = first_of_row->last_of_row = part;
    if (part->bank->first == part) {
        channel->busy[channel->busy_count++] = part->bank;
        open_first_row(part->bank, when);
    }
    if (part->use == WRITES && part->request) {
        channel->held_writes--;
        answer(part->request, when);
    }
}

static void answer_reads(Channel *channel)
{
    for (Part *read; (read = channel->first_read) && read->done_at; recycle(read)) {
        channel->first_read = read->next_read;
        channel->answered_at = later_of(channel->answered_at, read->done_at);
        answer(read->request, channel->answered_at + machine.hbm_latency_cycles);
    }
}

static void serve(Channel *channel, Bank **busy, double start)
{
    Bank *bank = *busy;
    Part *part = bank->first;
    channel->direction = part->use;
    channel->queued_bytes -= part->bytes;
    channel->unserved_bytes -= part->bytes;
    channel->started_at = start;
    channel->free_at = part->done_at = start + cycles_for(part->bytes);
    bank->closable_at =
        later_of(bank->closable_at, part->done_at + (part->use == WRITES) * machine.hbm_write_recovery_cycles);
    if (!(bank->first = part->next))
        *busy = channel->busy[--channel->busy_count];
    else if (part->last_of_row != part)
        bank->first->last_of_row = part->last_of_row;
    else
        open_first_row(bank, start);
    if (part->use == WRITES)
        recycle(part);
    else
        answer_reads(channel);
}

static double next_entry(const Channel *channel)
{
    bool has_room = channel->queued_bytes <= machine.hbm_write_queue_bytes;
    return channel->first_outside && has_room ? later_of(channel->first_outside->enters_at, channel->started_at) : INFINITY;
}

/* Simulates the channel up to now, and gives the time of its next event. It always serves the part that can start
 * first, and among equals the oldest. */
static double catch_up(Channel *channel)
{
    for (;;) {
        double entry, earliest = INFINITY, turned_at = channel->free_at + machine.hbm_turnaround_cycles;
        if ((entry = next_entry(channel)) <= channel->free_at && entry <= now) {
            admit(channel, entry);
            continue;
        }
        Bank **best = NULL;
        int64_t oldest = 0;
        for (Bank **bank = channel->busy; bank < channel->busy + channel->busy_count; bank++) {
            const Part *part = (*bank)->first;
            double start = later_of((*bank)->ready_at, part->use == channel->direction ? channel->free_at : turned_at);
            bool is_better = (start < earliest) | ((start == earliest) & (part->age < oldest));
            best = is_better ? bank : best;
            oldest = is_better ? part->age : oldest;
            earliest = start < earliest ? start : earliest;
        }
        if (entry > now && earliest > now)
            return fmin(entry, earliest);
        if (entry <= earliest)
            admit(channel, entry);
        else
            serve(channel, best, earliest);
    }
}

/* No read is answered before the latency has passed, so a channel can catch up with that much at a time. */
static void keep_serving(void *subject)
{
    Channel *channel = subject;
    double next = catch_up(channel);
    channel->is_scheduled = channel->first_read || channel->held_writes;
    if (channel->is_scheduled)
        schedule(ceil(next) + machine.hbm_latency_cycles, keep_serving, channel);
}

static Bank *bank_of(Channel *channel, int64_t address)
{
    int number = 0;
    for (int64_t bits = machine.hbm_bank_mask; bits; bits &= bits - 1)
        number = 2 * number + !!(address & bits & -bits);
    return &channel->banks[number];
}

/* Measured on GVSoC: a write's accesses get in at the channel's rate, and a read's at twice that, less half of one. */
static double entry_cycles(Use use, int64_t accesses) { return ((use == WRITES ? 2 : 1) * accesses - 1) * access_cycles() / 2; }

double enter_channel(Channel *channel, HbmRequest *request, int64_t address, int64_t accesses, double earliest)
{
    if (!channel->is_scheduled)
        catch_up(channel);
    Part *part = unused ? unused : allocate(1, sizeof(Part));
    unused = part->next;
    *part = (Part){request, request->use, accesses * machine.hbm_access_bytes, address / machine.hbm_row_bytes,
                   channel->all_bytes, bank_of(channel, address), .enters_at = later_of(earliest, channel->entrance_free_at)};
    channel->entrance_free_at = part->enters_at + entry_cycles(part->use, accesses);
    *(channel->first_outside ? &channel->last_outside->next : &channel->first_outside) = part;
    channel->last_outside = part;

    request->unanswered++;
    if (part->use == READS) {
        *(channel->first_read ? &channel->last_read->next_read : &channel->first_read) = part;
        channel->last_read = part;
    } else if (channel->unserved_bytes > machine.hbm_write_queue_bytes) {
        channel->held_writes++;
    } else {
        answer(request, part->enters_at);
        part->request = NULL;
    }
    channel->unserved_bytes += part->bytes;
    channel->all_bytes += part->bytes;
    if (part->request && !channel->is_scheduled) {
        channel->is_scheduled = true;
        schedule(now + machine.hbm_latency_cycles, keep_serving, channel);
    }
    return part->enters_at;
}
