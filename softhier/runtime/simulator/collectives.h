/* What multicasts and reductions do to the members' data. Each gives the request that takes the time.
 *
 * The other members' bytes belong to the stream if there is one, and else to the caller's DMA. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include "dma.h"

Request multicast(const sh_group *group, sh_place to, sh_place from, sh_int count, const sh_stream *stream);
Request reduction(sh_op op, const sh_group *group, sh_place to, sh_place from, sh_int count, const sh_stream *stream);

#endif
