#include "network.h"

#include "machine.h"

enum { LARGEST_CONTROLLER = 64 };

/* By cluster and direction. The link in from an HBM node has no cluster at its start, so it is kept at its end. */
static Link (*outward)[4], (*from_hbm)[4];
static double *channel_free_at;

void open_network(void)
{
    outward = allocate(cluster_count, sizeof *outward);
    from_hbm = allocate(cluster_count, sizeof *from_hbm);
    channel_free_at = allocate(machine.controller_count * machine.hbm_channels_per_controller, sizeof(double));
}

static Direction opposite(Direction direction) { return (direction + 2) % 4; }

/* With `back`, the links that lead the other way, though still listed from `from` on. */
static Route walk(const Cluster *from, int row, int col, bool back)
{
    Route route = {allocate(abs(row - from->row) + abs(col - from->col) + 1, sizeof(Link *)), 0};
    for (const Cluster *at = from; at->row != row || at->col != col;) {
        Direction way = at->col > col ? WEST : at->col < col ? EAST : at->row < row ? NORTH : SOUTH;
        const Cluster *next = at + (way == WEST ? -1 : way == EAST ? 1 : way == NORTH ? machine.mesh_x : -machine.mesh_x);
        route.links[route.hops++] = back ? &outward[next->id][opposite(way)] : &outward[at->id][way];
        at = next;
    }
    return route;
}

Route route_between(const Cluster *from, const Cluster *to) { return walk(from, to->row, to->col, false); }

Route route_to_hbm(const Cluster *cluster, int index, Use use)
{
    const Controller *controller = &machine.controllers[index];
    Direction edge = controller->edge;
    int along = edge == WEST || edge == EAST ? cluster->row : cluster->col;
    int node = sh_min(sh_max(along, controller->first_node), controller->last_node);
    int row = edge == SOUTH ? 0 : edge == NORTH ? machine.mesh_y - 1 : node;
    int col = edge == WEST ? 0 : edge == EAST ? machine.mesh_x - 1 : node;
    Route route = walk(cluster, row, col, use == READS);
    route.links[route.hops++] = &(use == READS ? from_hbm : outward)[row * machine.mesh_x + col][edge];
    for (int first = 0, last = route.hops - 1; use == READS && first < last; first++, last--) {
        Link *link = route.links[first];
        route.links[first] = route.links[last];
        route.links[last] = link;
    }
    return route;
}

/* Every digit of the address takes part, so that no stride keeps hitting one channel. */
static int channel_of(int64_t piece)
{
    int64_t channels = machine.hbm_channels_per_controller, sum = 0;
    for (; piece && channels > 1; piece /= channels)
        sum += piece % channels;
    return sum % channels;
}

/* Queues the packet's bytes at their channels, and tells when the first channel starts and the last one ends. */
static void use_channels(const Span *span, double *start, double *end)
{
    int64_t bytes[LARGEST_CONTROLLER] = {0}, piece = machine.hbm_interleave_bytes, access = machine.hbm_access_bytes;
    for (int64_t row = 0; row < span->rows; row++) {
        int64_t at = span->start + row * span->stride, row_end = at + span->row_bytes;
        for (int64_t next; at < row_end; at = next) {
            next = sh_min(row_end, (at / piece + 1) * piece);
            bytes[channel_of(at / piece)] += (ceil_div(next, access) - at / access) * access;
        }
    }
    double *free_at = channel_free_at + span->buffer->memory * machine.hbm_channels_per_controller;
    *start = 1e300, *end = 0;
    for (int channel = 0; channel < machine.hbm_channels_per_controller; channel++) {
        if (!bytes[channel])
            continue;
        double begins = free_at[channel] > now ? free_at[channel] : now;
        free_at[channel] = begins + (double)bytes[channel] / machine.hbm_channel_bytes_per_cycle;
        *start = begins < *start ? begins : *start;
        *end = free_at[channel] > *end ? free_at[channel] : *end;
    }
}

static void arrive(Packet *packet)
{
    if (packet->hbm.buffer && packet->use == WRITES) {
        double start, end;
        use_channels(&packet->hbm, &start, &end);
        /* A write is over for its sender once it has room in the channel's queue. */
        packet->tail = sh_max(packet->tail, end - machine.hbm_write_queue_bytes / machine.hbm_channel_bytes_per_cycle);
    }
    schedule(packet->tail, packet->arrived, packet);
}

/* The head goes on as soon as it has crossed the link; the tail follows at the pace of the slowest link so far. */
static void cross_link(void *subject)
{
    Packet *packet = subject;
    if (packet->hop == packet->route->hops) {
        arrive(packet);
        return;
    }
    Link *link = packet->route->links[packet->hop++];
    Cycle start = sh_max(now, link->free_at);
    link->free_at = start + packet->flits;
    packet->tail = sh_max(packet->tail, link->free_at) + machine.noc_hop_cycles;
    schedule(start + machine.noc_hop_cycles, cross_link, packet);
}

static void read_channels(void *subject)
{
    Packet *packet = subject;
    double start, end;
    use_channels(&packet->hbm, &start, &end);
    packet->tail = sh_max(packet->tail, end) + machine.hbm_latency_cycles;
    schedule(start + machine.hbm_latency_cycles, cross_link, packet);
}

void send_packet(Packet *packet, Cycle start)
{
    schedule(start, packet->hbm.buffer && packet->use == READS ? read_channels : cross_link, packet);
}

Cycle hbm_idle_at(void)
{
    Cycle idle = 0;
    for (int channel = 0; channel < machine.controller_count * machine.hbm_channels_per_controller; channel++)
        idle = sh_max(idle, channel_free_at[channel]);
    return idle;
}
