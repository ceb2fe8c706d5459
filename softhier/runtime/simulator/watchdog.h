#ifndef WATCHDOG_H
#define WATCHDOG_H

/* Prints "cycle N" on standard output each second, and stops a kernel that spins without calling softhier.h. */
void start_watchdog(void);
void stop_watchdog(void);

#endif
