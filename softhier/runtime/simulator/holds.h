/* Which bytes of each L1 belong to jobs that have not been waited for. */
#ifndef HOLDS_H
#define HOLDS_H

#include "spans.h"

/* Who holds bytes: a unit of the cluster itself, any cluster's DMA, or a stream. */
enum { USER_MMU, USER_VECTOR, USER_TRANSPOSER, FIRST_DMA_USER, FIRST_STREAM_USER = 1 << 16 };

static inline int dma_user(const Cluster *issuer) { return FIRST_DMA_USER + issuer->id; }
static inline int stream_user(const sh_stream *stream) { return FIRST_STREAM_USER + stream->id; }

void open_holds(void);

/* Faults when an unfinished job writes these bytes of the cluster's L1, or reads bytes that are to be written. */
void check_free(const Cluster *cluster, const Span *span, Use use);

void hold(const Cluster *cluster, const Span *span, Use use, int user);

/* In the running cluster's L1; for its DMA, in every L1. */
void release(int user);

void check_all_released(void);

#endif
