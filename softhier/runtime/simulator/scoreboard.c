#include "scoreboard.h"

#include "machine.h"

#include <math.h>

static struct {
    double issued; /* when the latest instruction was issued */
    double access_pipe, operation_pipe, ports[2]; /* Reads and writes queue apart. */
    double written[NO_REGISTER + 1], read[NO_REGISTER + 1];
    double slowdown; /* the factor on the time of an access */
    double unpaid;   /* the time of strided accesses that GVSoC leaves to the next dense one */
} board;

void reset_scoreboard(int64_t active_units)
{
    memset(&board, 0, sizeof board);
    /* The units of a cluster compete for its L1's banks. */
    board.slowdown = machine.vector_access_slowdown + machine.vector_sharing_slowdown * (active_units - 1);
}

Cycle scoreboard_cycles(void)
{
    double accessed = later_of(board.issued, board.access_pipe) + board.unpaid;
    return ceil(later_of(accessed, board.operation_pipe));
}

void issue_scalar(Cycle cycles) { board.issued += cycles; }

/* Gives the time of an access in the pipe. The access goes to the L1's ports as soon as it is decoded. Its wait
 * behind other accesses, beyond what the ports' queues hide, is added to its time. So the first loads after a pause
 * take longest. */
static double ask_ports(double busy, double in_banks, Use use)
{
    board.issued += 1 + machine.vector_address_cycles;
    double queued = later_of(0, board.ports[use] - board.issued - machine.vector_queue_cycles);
    board.ports[use] = later_of(board.ports[use], board.issued) + busy;
    return queued + busy + in_banks;
}

static void enter_access_pipe(int data, double cycles, Use use)
{
    board.issued = later_of(later_of(board.issued, board.access_pipe), use == READS ? board.read[data] : board.written[data]);
    board.access_pipe = board.issued + later_of(machine.vector_access_cycles, later_of(cycles, board.unpaid));
    board.unpaid = 0;
    (use == READS ? board.written : board.read)[data] = board.access_pipe;
}

void issue_dense_access(int data, int64_t bytes, Use use)
{
    double beats = ceil_div(bytes, machine.vector_bytes_per_cycle);
    enter_access_pipe(data, ask_ports(beats, beats * (board.slowdown - 1), use), use);
}

/* Each port takes one element, or one word of it, in a cycle. A step of a power of two reaches only some of the banks. */
void issue_strided_access(int data, int64_t count, int64_t size, int64_t step, Use use)
{
    double busy = count * board.slowdown, in_banks = 0;
    if (machine.vector_port_bytes) {
        int64_t word = machine.vector_port_bytes, row = machine.memories.items[machine.vector_memory].bytes_per_cycle;
        int64_t ports = sh_max(1, machine.vector_bytes_per_cycle / word), words = ceil_div(size, word);
        int64_t banks = sh_max(1, row / sh_max(word, (int64_t)common_divisor(row, llabs(step))));
        busy = ceil_div(count * words, ports);
        in_banks = (double)(count - 1) / banks;
    }
    double cycles = ask_ports(busy, in_banks, use);
    if (machine.vector_gvsoc_quirks)
        board.unpaid = later_of(board.unpaid, cycles);
    else
        enter_access_pipe(data, cycles, use);
}

void issue_operation(int64_t beats, int to, int a, int b, int c)
{
    double sources = later_of(board.written[a], later_of(board.written[b], board.written[c]));
    board.issued = later_of(later_of(board.issued + 1, board.operation_pipe), later_of(sources, board.read[to]));
    board.operation_pipe = board.issued + beats;
    board.read[a] = board.read[b] = board.read[c] = board.written[to] = board.operation_pipe;
    board.read[NO_REGISTER] = board.written[NO_REGISTER] = 0;
}

/* On GVSoC, a multiply-add does not wait for its earlier sum. On other machines it does, but a store can follow it
 * element by element. */
void issue_accumulation(int64_t beats, int sum, int a, int b)
{
    if (machine.vector_gvsoc_quirks) {
        issue_operation(beats, sum, a, b, NO_REGISTER);
    } else {
        issue_operation(beats, NO_REGISTER, a, b, sum);
        board.written[sum] = board.issued;
    }
}
