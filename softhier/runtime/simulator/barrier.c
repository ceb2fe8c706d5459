#include "machine.h"
#include "streams.h"

static int arrived;
static Cycle opens_at;

void sh_barrier(void)
{
    begin_call();
    int64_t passed = counters.barriers;
    if (++arrived == cluster_count) {
        int64_t diameter = machine.mesh_x + machine.mesh_y - 2;
        opens_at = now + machine.noc_barrier_cycles + diameter * machine.noc_barrier_hop_cycles;
        arrived = 0;
        counters.barriers++;
        for (int id = 0; id < cluster_count; id++)
            wake(&clusters[id]);
    }
    while (counters.barriers == passed)
        block("a barrier", "");
    sleep_until(opens_at);
    take_tiles_after_barrier();
}
