/* Tiles as bytes of a memory. */
#ifndef SPANS_H
#define SPANS_H

#include "clusters.h"

/* Rows of bytes that lie inside one buffer. An empty one has no rows. */
typedef struct {
    const sh_buffer *buffer;
    int64_t start; /* from the start of the buffer's memory */
    int64_t rows, row_bytes, stride;
} Span;

typedef enum { READS, WRITES } Use;

/* Both fault when the tile leaves its buffer. */
Span span_of(sh_place place, sh_int rows, sh_int cols);
Span l1_span_of(sh_place place, sh_int rows, sh_int cols, const char *unit);

int64_t buffer_bytes(const sh_buffer *buffer);
bool overlap(const Span *a, const Span *b);

static inline int64_t span_bytes(const Span *span) { return span->rows * span->row_bytes; }
static inline int64_t span_end(const Span *s) { return s->start + (s->rows - 1) * s->stride + s->row_bytes; }
static inline bool in_l1(const Span *span) { return span->buffer && span->buffer->memory == SH_L1; }
static inline bool in_hbm(const Span *span) { return span->buffer && span->buffer->memory != SH_L1; }

#endif
