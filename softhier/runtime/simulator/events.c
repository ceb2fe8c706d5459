#include "events.h"

typedef struct {
    Cycle when;
    uint64_t order;
    Action action;
    void *subject;
} Event;

Cycle now;

static Event *heap;
static size_t count, capacity;
static uint64_t scheduled;

static bool before(const Event *a, const Event *b)
{
    return a->when != b->when ? a->when < b->when : a->order < b->order;
}

void schedule(Cycle when, Action action, void *subject)
{
    if (count == capacity)
        heap = resize(heap, capacity = 2 * capacity + 64, sizeof(Event));
    Event event = {sh_max(when, now), scheduled++, action, subject};
    size_t at = count++;
    for (; at && before(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static Event take_first(void)
{
    Event first = heap[0], last = heap[--count];
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && before(&heap[child + 1], &heap[child]);
        if (!before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

void run_events(void)
{
    while (count) {
        Event event = take_first();
        now = event.when;
        event.action(event.subject);
    }
}

bool skip_to(Cycle when)
{
    if (count && heap[0].when <= when)
        return false;
    now = when;
    return true;
}
