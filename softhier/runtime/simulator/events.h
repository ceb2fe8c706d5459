/* Simulated time. Events of one cycle happen in the order in which they were scheduled. */
#ifndef EVENTS_H
#define EVENTS_H

#include "simulator.h"

typedef void (*Action)(void *subject);

extern Cycle now;

void schedule(Cycle when, Action action, void *subject);
void run_events(void);

/* A random delay if the run is to be perturbed, and else 0. */
Cycle jitter(void);

/* Moves time to `when` and returns true if nothing else happens until then. */
bool skip_to(Cycle when);

#endif
