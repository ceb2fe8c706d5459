/* What the control thread waits for before it may start a transfer, as gvsoc/include/softhier_dma.h has to. */
#ifndef ADMISSION_H
#define ADMISSION_H

#include "dma.h"

void open_admission(void);
void start_transfer(Request request); /* does nothing for one without rows */
void wait_for_transfers(void);

#endif
