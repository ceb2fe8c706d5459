#ifndef RACES_H
#define RACES_H

#include "spans.h"

/* Records a transfer of the running cluster. Faults if an earlier one on the same bytes of HBM is not known here
 * to be over, and either writes: whichever came first in this run, the other order is possible. */
void touch_hbm(const Span *span, Use use);

#endif
