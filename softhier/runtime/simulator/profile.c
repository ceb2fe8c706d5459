#include "profile.h"

#include "clusters.h"
#include "machine.h"

typedef struct {
    Cycle cycles;
    bool computed;
} Share;

/* Kernels count from 1. Other lines belong to one of these. */
enum { LATEST_KERNEL = 0, NO_KERNEL = -1, LAST_TO_COMPUTE = -2 };

static Share *shares;
static int kernel_count;

void open_profile(void)
{
    FOR_EACH(kernel, machine.kernel_of_line)
        kernel_count = sh_max(kernel_count, *kernel);
    shares = allocate((kernel_count + 1) * cluster_count, sizeof(Share));
}

static Share *current(void) { return &shares[self->kernel * cluster_count + self->id]; }

void leave_kernel(void)
{
    Cycle spent = now + self->owed - self->kernel_since;
    current()->cycles += spent;
    ledger_of(self->kernel)->times[self->id][SPENT] += spent;
    self->kernel_since = now + self->owed;
    self->kernel = 0;
}

void enter_line(int line)
{
    int kernel = (size_t)line <= machine.kernel_of_line.count ? machine.kernel_of_line.items[line - 1] : 0;
    if (kernel == LAST_TO_COMPUTE)
        kernel = self->last_to_compute;
    if (kernel != LATEST_KERNEL && kernel != self->kernel) {
        leave_kernel();
        self->kernel = sh_max(0, kernel);
        self->ledger = self->kernel ? ledger_of(self->kernel) : self->ledger;
    }
}

void note_computed(void)
{
    self->computed = current()->computed = true;
    self->last_to_compute = self->kernel;
}

void print_profile(void)
{
    putchar('[');
    for (int kernel = 1; kernel <= kernel_count; kernel++) {
        Cycle most = 0;
        int computing = 0;
        for (const Share *share = &shares[kernel * cluster_count]; share < &shares[(kernel + 1) * cluster_count]; share++) {
            most = sh_max(most, share->cycles);
            computing += share->computed;
        }
        printf("%s[%" PRId64 ", %d]", kernel > 1 ? ", " : "", most, computing);
    }
    putchar(']');
}
