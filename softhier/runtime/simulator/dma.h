/* Each cluster's DMA engine: cuts transfers into bursts and sends them off in order. */
#ifndef DMA_H
#define DMA_H

#include "network.h"

void open_dma(void);

/* Writes `from` to `to` in the receiver's L1, and calls `done` when it is there. */
void dma_write_remote(Cluster *receiver, Span to, Span from, Action done, void *subject);

/* Writes a counter in the receiver's L1, behind everything that was sent to it before. */
void dma_signal(Cluster *receiver, Action done, void *subject);

#endif
