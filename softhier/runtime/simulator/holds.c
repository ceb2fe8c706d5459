#include "holds.h"

typedef struct {
    Span span;
    Use use;
    int user, line;
} Hold;

typedef struct {
    LIST(Hold) holds;
    LIST(int) reached; /* the other clusters in which its DMA holds something */
} Holds;

static Holds *all;

void open_holds(void) { all = allocate(cluster_count, sizeof(Holds)); }

static const char *user_name(int user)
{
    return user == USER_MMU           ? "MMU job"
           : user == USER_VECTOR      ? "vector job"
           : user == USER_TRANSPOSER  ? "transposition"
           : user < FIRST_STREAM_USER ? "DMA transfer"
                                      : "stream transfer";
}

void check_free(const Cluster *cluster, const Span *span, Use use)
{
    if (!span->rows)
        return;
    FOR_EACH(held, all[cluster->id].holds)
        if ((use == WRITES || held->use == WRITES) && overlap(span, &held->span))
            fault("%s of cluster (%d,%d) is %s while the %s of line %d, not yet waited for, %s %s",
                  span->buffer->name, cluster->row, cluster->col, use == WRITES ? "written" : "read",
                  user_name(held->user), held->line, held->use == WRITES ? "writes" : "reads", held->span.buffer->name);
}

void hold(const Cluster *cluster, const Span *span, Use use, int user)
{
    if (!span->rows)
        return;
    /* A multicast reads its source once for each member. */
    const Hold *last = all[cluster->id].holds.count ? &LAST(all[cluster->id].holds) : NULL;
    if (last && last->user == user && last->use == use && !memcmp(&last->span, span, sizeof(Span)))
        return;
    APPEND(all[cluster->id].holds, (Hold){*span, use, user, self->line});
    if (cluster != self && user == dma_user(self))
        APPEND(all[self->id].reached, cluster->id);
}

static void release_in(Holds *cluster, int user)
{
    size_t kept = 0;
    FOR_EACH(held, cluster->holds)
        if (held->user != user)
            cluster->holds.items[kept++] = *held;
    cluster->holds.count = kept;
}

void release(int user)
{
    release_in(&all[self->id], user);
    if (user != dma_user(self))
        return;
    FOR_EACH(id, all[self->id].reached)
        release_in(&all[*id], user);
    all[self->id].reached.count = 0;
}

void check_all_released(void)
{
    for (int id = 0; id < cluster_count; id++)
        FOR_EACH(held, all[id].holds)
            fault_at(&clusters[id], held->line, "the program ends without waiting for this %s on %s",
                     user_name(held->user), held->span.buffer->name);
}
