#include "scoreboard.h"

#include "machine.h"

#include <math.h>

static struct {
    double issued; /* the latest instruction */
    double access_pipe, operation_pipe, l1_ports;
    double written[NO_REGISTER + 1], read[NO_REGISTER + 1];
    double cycles_per_beat; /* of an access */
} board;

static double later(double a, double b) { return a > b ? a : b; }

void reset_scoreboard(int64_t active_units)
{
    memset(&board, 0, sizeof board);
    /* The units of a cluster meet in its L1's banks. */
    board.cycles_per_beat = machine.vector_access_slowdown + machine.vector_sharing_slowdown * (active_units - 1);
}

Cycle scoreboard_cycles(void) { return ceil(later(board.issued, later(board.access_pipe, board.operation_pipe))); }

void issue_scalar(Cycle cycles) { board.issued += cycles; }

/* A load asks the L1 as soon as it is decoded. The time that it waits there behind other loads, beyond what the
 * ports' queues hide, is added to its own time in the pipe; so the first loads after a pause take longest. */
void issue_access(int data, int64_t beats, Use use)
{
    double asked = board.issued + 1, cycles = beats * board.cycles_per_beat, queued = 0;
    if (use == READS) {
        queued = later(0, board.l1_ports - asked - machine.vector_queue_cycles);
        board.l1_ports = later(board.l1_ports, asked) + cycles;
    }
    board.issued = later(later(asked, board.access_pipe), use == READS ? board.read[data] : board.written[data]);
    board.access_pipe = board.issued + later(machine.vector_access_cycles, queued + cycles);
    (use == READS ? board.written : board.read)[data] = board.access_pipe;
}

void issue_operation(int64_t beats, int to, int a, int b, int c)
{
    double sources = later(board.written[a], later(board.written[b], board.written[c]));
    board.issued = later(later(board.issued + 1, board.operation_pipe), later(sources, board.read[to]));
    board.operation_pipe = board.issued + beats;
    board.read[a] = board.read[b] = board.read[c] = board.written[to] = board.operation_pipe;
    board.read[NO_REGISTER] = board.written[NO_REGISTER] = 0;
}

/* A store follows a multiply-add element by element. */
void issue_accumulation(int64_t beats, int sum, int a, int b)
{
    issue_operation(beats, NO_REGISTER, a, b, sum);
    board.written[sum] = board.issued;
}
