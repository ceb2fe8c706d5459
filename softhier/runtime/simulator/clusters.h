/* The clusters' control threads. Each is a coroutine that runs sh_main(). */
#ifndef CLUSTERS_H
#define CLUSTERS_H

#include "events.h"

#include <ucontext.h>

typedef struct {
    int id, row, col;
    int line;            /* of the kernel's latest call */
    Cycle owed;          /* scalar work that time has not yet caught up with */
    const char *awaited; /* what the thread is blocked on, if it is */
    const char *awaited_name;
    bool computed, finished;
    ucontext_t context;
} Cluster;

extern Cluster *clusters;
extern Cluster *self; /* whose thread is running */
extern int cluster_count;

void start_clusters(void);
void check_all_finished(void);
Cluster *cluster_at(sh_int row, sh_int col);

/* Lets the time of the thread's scalar work and of one call to an engine pass. */
void begin_call(void);
void sleep_until(Cycle when);

/* Blocks until some wake(). The caller tests its condition again. */
void block(const char *awaited, const char *name);
void wake(Cluster *cluster);

DIAGNOSIS(3) void fault_at(const Cluster *cluster, int line, const char *format, ...);
#define fault(...) fault_at(self, self->line, __VA_ARGS__)

#endif
