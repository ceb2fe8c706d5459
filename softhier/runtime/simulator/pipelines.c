#include "pipelines.h"

#include "holds.h"
#include "timeline.h"

#include <math.h>

/* A moment, and how many jobs of each pipeline are sure to be over by then. */
typedef struct {
    double time;
    int64_t jobs[];
} Mark;

typedef struct {
    Mark *next;    /* the earliest start of its next job */
    double end;    /* of its last one */
    double *queue; /* the ends of its latest jobs, as a ring */
    Slice last;    /* for the timeline. Its end may still move. */
} Pipeline;

static struct Own {
    Pipeline *pipelines;
    LIST(Mark *) events;
} *all;

/* Only the pipelines that the machine has get a place. */
static int places[PIPELINE_COUNT], count;

static Mark *new_mark(void) { return allocate(1, sizeof(Mark) + count * sizeof(int64_t)); }

void open_pipelines(void)
{
    for (int pipeline = 0; pipeline < PIPELINE_COUNT; pipeline++) {
        int mover = pipeline - SH_FIRST_MOVER, from = mover / SH_MOST_MEMORIES, to = mover % SH_MOST_MEMORIES;
        places[pipeline] = mover < 0 || (from != to && machine.has_route[from][to]) ? count++ : -1;
    }
    all = allocate(cluster_count, sizeof *all);
    for (int id = 0; id < cluster_count; id++) {
        all[id].pipelines = allocate(count, sizeof(Pipeline));
        for (int place = 0; place < count; place++)
            all[id].pipelines[place] = (Pipeline){new_mark(), .queue = allocate(machine.pipelines_queue_depth, sizeof(double))};
    }
}

static Pipeline *own(int pipeline)
{
    if (pipeline < 0 || pipeline >= PIPELINE_COUNT || places[pipeline] < 0)
        fault("the machine has no such pipeline");
    return &all[self->id].pipelines[places[pipeline]];
}

static void advance(Mark *mark, const Mark *other)
{
    mark->time = fmax(mark->time, other->time);
    for (int place = 0; place < count; place++)
        mark->jobs[place] = sh_max(mark->jobs[place], other->jobs[place]);
}

int64_t next_job(int pipeline) { return own(pipeline)->next->jobs[places[pipeline]] + 1; }

bool follows(int pipeline, int other, int64_t job)
{
    return sh_max(own(pipeline)->next->jobs[places[other]], own(SH_CONTROL)->next->jobs[places[other]]) >= job;
}

static double *place_in_queue(int pipeline) { return &own(pipeline)->queue[next_job(pipeline) % machine.pipelines_queue_depth]; }

/* From MMU_JOB, or from FOR_MMU. */
static int kind_of(int pipeline) { return sh_min(pipeline, SH_FIRST_MOVER) - SH_MMU; }

static void note_last_job(Pipeline *pipeline)
{
    if (!pipeline->last.line)
        return;
    pipeline->last.end = pipeline->end;
    note_slice(pipeline->last);
}

void close_pipelines(void)
{
    for (int id = 0; id < cluster_count; id++)
        for (int place = 0; place < count; place++)
            note_last_job(&all[id].pipelines[place]);
}

void enter_pipeline(int pipeline, const char *complaint)
{
    if (has_pipelines())
        spend(FOR_MMU + kind_of(pipeline), ceil(*place_in_queue(pipeline)));
    else if (!follows(SH_CONTROL, pipeline, next_job(pipeline) - 1))
        fault("%s", complaint);
}

void queue_job(int pipeline, Cycle cycles)
{
    Pipeline *queued = own(pipeline);
    double start = fmax(now, fmax(queued->end, queued->next->time));
    note_last_job(queued);
    queued->last = (Slice){self->id, MMU_JOB + kind_of(pipeline), start, .line = self->line, .detail = pipeline};
    queued->end = start + cycles + jitter();
    *place_in_queue(pipeline) = queued->next->time = queued->end;
    queued->next->jobs[places[pipeline]]++;
    if (pipeline == SH_MMU || pipeline == SH_VECTOR)
        count_time(pipeline == SH_MMU ? MMU_BUSY : VECTOR_BUSY, cycles);
}

void delay_pipeline(const Cluster *cluster, int pipeline, double cycles)
{
    Pipeline *delayed = &all[cluster->id].pipelines[places[pipeline]];
    if (now < delayed->end)
        delayed->next->time = fmax(delayed->next->time, delayed->end += cycles);
}

static void wait_for_mark(const Mark *mark, Activity activity)
{
    while (now < mark->time)
        spend(activity, ceil(mark->time));
    advance(own(SH_CONTROL)->next, mark);
    release_awaited_jobs();
}

void wait_for_pipeline(int pipeline)
{
    if (places[pipeline] >= 0)
        wait_for_mark(own(pipeline)->next, FOR_MMU + kind_of(pipeline));
}

static Mark *event_numbered(sh_int event)
{
    if (!has_pipelines())
        fault("the machine has no events, since its clusters have no buffers");
    if (event < 0 || event >= SH_EVENTS)
        fault("there is no event %" PRId64, event);
    begin_call(machine.pipelines_event_cycles);
    while (all[self->id].events.count <= (size_t)event)
        APPEND(all[self->id].events, new_mark());
    return all[self->id].events.items[event];
}

void sh_signal(int pipeline, sh_int event)
{
    memcpy(event_numbered(event), own(pipeline)->next, sizeof(Mark) + count * sizeof(int64_t));
}

void sh_await(int pipeline, sh_int event)
{
    if (pipeline == SH_CONTROL)
        wait_for_mark(event_numbered(event), FOR_EVENT);
    else
        advance(own(pipeline)->next, event_numbered(event));
}
