/* Which bytes of each cluster belong to jobs that have not been waited for. */
#ifndef HOLDS_H
#define HOLDS_H

#include "pipelines.h"
#include "spans.h"

/* Who holds bytes: a pipeline of the cluster itself, any cluster's DMA, or a stream. */
enum { FIRST_DMA_USER = PIPELINE_COUNT, FIRST_STREAM_USER = 1 << 16 };

static inline int dma_user(const Cluster *issuer) { return FIRST_DMA_USER + issuer->id; }
static inline int stream_user(const sh_stream *stream) { return FIRST_STREAM_USER + stream->id; }

void open_holds(void);

/* Faults when an unfinished job writes these bytes of the cluster, or reads bytes that are to be written,
 * unless the user is a pipeline whose next job follows that one. */
void check_free(const Cluster *cluster, const Span *span, Use use, int user);

void hold(const Cluster *cluster, const Span *span, Use use, int user);

/* What a DMA or a stream holds in the running cluster; for its DMA, in every cluster. */
void release(int user);
void release_awaited_jobs(void);

void check_all_released(void);

#endif
