#include "clusters.h"

#include "machine.h"

#include <stdarg.h>
#include <sys/mman.h>

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10, REPORTED_CLUSTERS = 8 };

Cluster *clusters, *self;
int cluster_count;

static ucontext_t scheduler;

sh_int sh_row(void) { return self->row; }
sh_int sh_col(void) { return self->col; }
void sh_note_line(int line) { self->line = line; }

static void resume(void *cluster)
{
    self = cluster;
    swapcontext(&scheduler, &self->context);
}

static void yield(void) { swapcontext(&self->context, &scheduler); }

void sleep_until(Cycle when)
{
    if (when <= now || skip_to(when))
        return;
    schedule(when, resume, self);
    yield();
}

static void pay_for_scalar_work(Cycle more)
{
    Cycle when = now + self->owed + more;
    self->owed = 0;
    sleep_until(when);
}

void begin_call(void) { pay_for_scalar_work(machine.scalar_call_cycles); }

void block(const char *awaited, const char *name)
{
    self->awaited = awaited;
    self->awaited_name = name;
    yield();
}

void wake(Cluster *cluster)
{
    if (!cluster->awaited)
        return;
    cluster->awaited = NULL;
    schedule(now, resume, cluster);
}

static void run_thread(void)
{
    sh_main();
    pay_for_scalar_work(0);
    self->finished = true;
}

static void start_thread(Cluster *cluster)
{
    char *stack = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE))
        stop("the host is out of memory");
    getcontext(&cluster->context);
    cluster->context.uc_stack.ss_sp = stack + GUARD_BYTES;
    cluster->context.uc_stack.ss_size = STACK_BYTES;
    cluster->context.uc_link = &scheduler;
    makecontext(&cluster->context, run_thread, 0);
    schedule(0, resume, cluster);
}

void start_clusters(void)
{
    cluster_count = machine.mesh_x * machine.mesh_y;
    clusters = allocate(cluster_count, sizeof(Cluster));
    for (int id = 0; id < cluster_count; id++) {
        clusters[id] = (Cluster){.id = id, .row = id / machine.mesh_x, .col = id % machine.mesh_x};
        start_thread(&clusters[id]);
    }
}

Cluster *cluster_at(sh_int row, sh_int col)
{
    if (row < 0 || row >= machine.mesh_y || col < 0 || col >= machine.mesh_x)
        fault("there is no cluster (%" PRId64 ",%" PRId64 ")", row, col);
    return &clusters[row * machine.mesh_x + col];
}

void check_all_finished(void)
{
    int stuck = 0;
    for (Cluster *cluster = clusters; cluster < clusters + cluster_count; cluster++)
        if (!cluster->finished && stuck++ < REPORTED_CLUSTERS)
            fprintf(stderr, "cluster (%d,%d), line %d: waits for %s%s\n", cluster->row, cluster->col, cluster->line,
                    cluster->awaited, cluster->awaited_name);
    if (stuck)
        stop("deadlock in cycle %" PRId64 ": %d of %d clusters never finish", now, stuck, cluster_count);
}

void fault_at(const Cluster *cluster, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    stop("cluster (%d,%d), cycle %" PRId64 ", line %d: %s", cluster->row, cluster->col, now, line, text);
}
