/* What every part of the simulator needs. */
#ifndef SIMULATOR_H
#define SIMULATOR_H

#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* Its longjmp() takes a jump to another coroutine's stack for an error. */
#define SH_INSIDE_SIMULATOR

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softhier_raw.h"

enum { TYPE_COUNT = SH_F8_E5M2 + 1 };

/* The actions that cost energy. MAC and VECTOR_OP begin a range with one action for each type, and MEMORY_BYTE a
 * range with one for each memory and for HBM. */
enum {
    MAC, VECTOR_OP = MAC + TYPE_COUNT, SCALAR_OP = VECTOR_OP + TYPE_COUNT, BYTE_HOP, MEMORY_BYTE,
    ACTION_COUNT = MEMORY_BYTE + SH_MOST_MEMORIES + 1
};

typedef int64_t Cycle;

static inline double later_of(double a, double b) { return a > b ? a : b; }
static inline uint64_t common_divisor(uint64_t x, uint64_t y) { return y ? common_divisor(y, x % y) : x; }

typedef struct {
    int64_t vector_ops;
    int64_t hbm_read_bytes, hbm_write_bytes, stream_bytes;
    int64_t barriers, l1_peak_bytes;
    Cycle timer_started, timer_stopped;
    int64_t events;
    int64_t met_faults; /* the faults of redmule.h that have changed a number */
} Counters;

extern Counters counters;

#define DIAGNOSIS(text) __attribute__((noreturn, format(printf, text, text + 1)))

enum { EXIT_BAD_INDEX = 3, EXIT_HOST = 4, EXIT_CYCLE_LIMIT = 5 };
extern int exit_code;

/* Ends the run with exit_code, and a diagnosis on standard error. */
DIAGNOSIS(1) void stop(const char *format, ...);
/* Ends the run for a failure of the host, which is not the program's fault. */
#define give_up(...) (exit_code = EXIT_HOST, stop(__VA_ARGS__))

void *allocate(size_t count, size_t size); /* zeroed */
void *resize(void *memory, size_t count, size_t size);

/* An array that grows. It starts as all zeros. */
#define LIST(type) struct { type *items; size_t count, capacity; }
#define LAST(list) (list).items[(list).count - 1]
#define FOR_EACH(item, list) \
    for (__typeof__(*(list).items) *item = (list).items; item && item < (list).items + (list).count; item++)
#define APPEND(list, ...) \
    do { \
        __typeof__(*(list).items) appended = __VA_ARGS__; \
        if ((list).count == (list).capacity) \
            (list).items = resize((list).items, (list).capacity = 2 * (list).capacity + 4, sizeof appended); \
        (list).items[(list).count++] = appended; \
    } while (0)

static inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

#endif
