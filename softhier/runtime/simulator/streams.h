#ifndef STREAMS_H
#define STREAMS_H

#include "clusters.h"

void open_streams(void);

/* Hands a cluster whose barrier opens the tiles that it popped from streams without credits. */
void take_tiles_at_barrier(Cluster *member);

void check_streams_empty(void);

#endif
