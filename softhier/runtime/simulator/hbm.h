/* The HBM's channels and their banks. Each channel serves its requests in the order of their arrival. */
#ifndef HBM_H
#define HBM_H

#include "spans.h"

void open_hbm(void);

/* Queues the bytes at their channels, and tells when their sender has the answer. */
Cycle use_hbm(const Span *span, Use use);

/* When the channels have stored everything that they accepted. */
Cycle hbm_idle_at(void);

#endif
