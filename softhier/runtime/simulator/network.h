/* Mesh links and HBM channels. Each serves packets in the order of their arrival. */
#ifndef NETWORK_H
#define NETWORK_H

#include "memory.h"

typedef struct {
    Cycle free_at;
} Link;

typedef struct {
    Link **links;
    int hops;
} Route;

typedef struct {
    const Route *route;
    int64_t flits;
    Span hbm; /* the bytes that it reads or writes there; without a buffer between clusters */
    Use use;
    Cycle tail; /* when its last flit can be at the next link */
    int hop;
    Action arrived; /* is given the packet */
    void *owner;
} Packet;

void open_network(void);

/* X first, then Y. Data read from HBM comes back the way that the request went. Free the links afterwards. */
Route route_between(const Cluster *from, const Cluster *to);
Route route_to_hbm(const Cluster *cluster, int controller, Use use);

void send_packet(Packet *packet, Cycle start);

/* When the channels have stored everything that they accepted. */
Cycle hbm_idle_at(void);

#endif
