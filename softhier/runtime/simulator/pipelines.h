/* The order and the times of the jobs of a cluster's units and movers. All is about the running cluster. */
#ifndef PIPELINES_H
#define PIPELINES_H

#include "clusters.h"

enum { PIPELINE_COUNT = SH_FIRST_MOVER + SH_MOST_MEMORIES * SH_MOST_MEMORIES };

void open_pipelines(void);
void close_pipelines(void);

/* Waits for room in the queue. A machine without buffers has none, and a busy unit is a fault there. */
void enter_pipeline(int pipeline, const char *complaint);
void queue_job(int pipeline, Cycle cycles);
void wait_for_pipeline(int pipeline);

/* Of any cluster: its running job takes that much longer. */
void delay_pipeline(const Cluster *cluster, int pipeline, double cycles);

int64_t next_job(int pipeline); /* Jobs count from 1. */
bool follows(int pipeline, int other, int64_t job); /* whether its next job is sure to start after that one's end */

#endif
