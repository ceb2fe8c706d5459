/* The memories' contents, and who may touch which bytes of an L1 when. */
#ifndef MEMORY_H
#define MEMORY_H

#include "clusters.h"

/* Rows of bytes that lie inside one buffer. */
typedef struct {
    const sh_buffer *buffer;
    int64_t start; /* from the start of the buffer's memory */
    int64_t rows, row_bytes, stride;
} Span;

typedef enum { READS, WRITES } Use;

/* An engine of the cluster, or USER_STREAM + a stream's id. */
typedef enum { USER_DMA, USER_MMU, USER_VECTOR, USER_STREAM } User;

void open_memories(const char *hbm_image);

/* Both fault when the tile leaves its buffer. */
Span span_of(sh_place place, sh_int rows, sh_int cols);
Span l1_span_of(sh_place place, sh_int rows, sh_int cols, const char *unit);

static inline int64_t span_bytes(const Span *span) { return span->rows * span->row_bytes; }
static inline bool in_l1(const Span *span) { return span->buffer->memory == SH_L1; }

char *contents(const Cluster *cluster, const Span *span);

/* Faults when an unfinished job of the cluster writes these bytes, or reads bytes that are to be written. */
void check_free(const Cluster *cluster, const Span *span, Use use);

/* Keeps the bytes for a job until release(). */
void hold(const Cluster *cluster, const Span *span, Use use, int user);
void release(const Cluster *cluster, int user);
void check_all_released(void);

#endif
