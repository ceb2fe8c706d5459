#ifndef STREAMS_H
#define STREAMS_H

#include "clusters.h"

void open_streams(void);

/* Hands the running cluster the tiles that it popped from streams without credits. For the end of a barrier. */
void take_tiles_after_barrier(void);

void check_streams_empty(void);

#endif
