#include "clusters.h"
#include "watchdog.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

enum { SECONDS_WITHOUT_A_CALL = 3 };

static void each_second(int signal)
{
    static uint64_t calls_before;
    static int silent_seconds;
    (void)signal;
    silent_seconds = calls == calls_before && self ? silent_seconds + 1 : 0;
    calls_before = calls;
    if (silent_seconds == SECONDS_WITHOUT_A_CALL)
        fault("after this line, the kernel runs on without calling softhier.h, probably in an endless loop");
    char line[32];
    if (write(STDOUT_FILENO, line, snprintf(line, sizeof line, "cycle %" PRId64 "\n", now)) < 0)
        _Exit(EXIT_FAILURE); /* Nobody is listening any more. */
}

/* The timer counts this process's own running time, so a busy or suspended host sets nothing off. */
static void set_timer(int seconds) { setitimer(ITIMER_VIRTUAL, &(struct itimerval){{seconds, 0}, {seconds, 0}}, NULL); }

void start_watchdog(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* The run ends with whoever has started it. */
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = each_second, .sa_flags = SA_RESTART}, NULL);
    set_timer(1);
}

void stop_watchdog(void) { set_timer(0); }
