/* The kernel as all other cores run it. They follow its loops, but only do the vector jobs and meet in the barriers.
 * So each job's strides and its function are known where it is compiled. */
#include "softhier_cores.h"

#define SH_ON_CONTROL_CORE 0
#define sh_main sh_gv_vector_main
#include "kernel.c"
