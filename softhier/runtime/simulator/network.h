/* Mesh links. Each serves packets in the order of their arrival.
 *
 * As in SoftHier's own model, a read loads the links that its request takes, and only links between clusters
 * limit the rate: neither delivery into a cluster nor the step to an HBM node does. */
#ifndef NETWORK_H
#define NETWORK_H

#include "spans.h"

typedef struct {
    Cycle free_at;
} Link;

typedef struct Route {
    Link **links;
    int hops;
    int depth;              /* hops to its farthest end */
    struct Route *branches; /* of a multicast, in the order in which they leave */
    int branch_count;
    int leaves_after; /* for a branch: this many hops of its trunk */
} Route;

typedef struct Packet {
    const Route *route;
    int64_t flits;
    Span hbm; /* the bytes that it reads or writes there; without a buffer between clusters */
    Use use;
    Cycle tail;     /* when its last flit can be at the next link */
    Action arrived; /* is given the packet, once it and all its copies are there */
    void *owner;
    Cycle sent_at;

    int hop, next_branch, copies;
    struct Packet *original;
} Packet;

void open_network(void);

/* All go X first, then Y. */
Route route_between(const Cluster *from, const Cluster *to);
Route route_to_hbm(const Cluster *cluster, int controller);
Route route_to_group(const Cluster *from, sh_group group);
void free_route(Route *route);

/* Adds the flits to each link of the route, and gives the number of links. */
int64_t book_route(Ledger *ledger, const Route *route, int64_t flits);

void send_packet(Packet *packet);

#endif
