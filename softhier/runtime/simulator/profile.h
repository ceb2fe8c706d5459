/* Shares out each control thread's time among the program's kernels, by the lines that it runs. */
#ifndef PROFILE_H
#define PROFILE_H

void open_profile(void);
void enter_line(int line);
void leave_kernel(void);
void note_computed(void);

/* As JSON: for each kernel, the cycles of the cluster that spent most on it, and how many computed for it. */
void print_profile(void);

#endif
