/* The HBM's controllers: which channel an address lies in, and how requests get from the mesh's edge to it. */
#ifndef HBM_H
#define HBM_H

#include "spans.h"

typedef struct HbmRequest {
    Span span;
    Use use;
    int node;                                     /* of its controller's edge, at which it enters */
    void (*answered)(struct HbmRequest *request); /* is called once `answered_at` is known */
    Cycle answered_at;
    int64_t unanswered; /* parts */
} HbmRequest;

void open_hbm(void);

/* A read is answered with its data, and a write once it is in its channels' queues. */
void use_hbm(HbmRequest *request);

/* Those of the busiest channel. */
Cycle hbm_busy_cycles(void);

#endif
