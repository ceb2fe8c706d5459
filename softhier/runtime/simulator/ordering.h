/* What each cluster knows to have happened elsewhere, through messages and barriers.
 *
 * A cluster's clock counts its waits for the DMA, so a transfer is over for whoever has heard of a later clock. */
#ifndef ORDERING_H
#define ORDERING_H

#include "clusters.h"

/* A cluster at one point of its program. */
typedef struct {
    int cluster;
    int64_t clock, heard; /* how many moments of others it has heard of so far */
} Moment;

void open_ordering(void);

Moment moment_of(const Cluster *cluster);
void tick(void);

/* The cluster has received a message that was sent at this moment. */
void hear_of(const Cluster *cluster, Moment moment);

/* All clusters are in a barrier. */
void hear_of_all(void);

/* Whether transfers that were started at that moment are over for the running cluster, or for every one. */
bool is_over(Moment started);
bool is_over_for_all(Moment started);

#endif
