/* The strip whose function is running: vector.c moves it through a job, and instructions.c computes on it. */
#ifndef STRIP_H
#define STRIP_H

#include "memory.h"

enum { LARGEST_GROUP = 8 }; /* of registers that act as one */

typedef struct {
    void (*function)(void);
    const sh_vector_job *job;
    int64_t plane, row, col, length, capacity;
    int64_t given_cols;   /* before rows were joined */
    int64_t element_size; /* that the unit is set to, or 0 */
    bool has_whole_rows;
    int64_t block_rows, first_row, rows; /* of a job by blocks: the most in one, and this block's */
    bool is_used[SH_VECTOR_OPERANDS][2];
    char *origin[SH_VECTOR_OPERANDS];
    sh_type types[SH_VECTOR_REGISTERS];  /* in which the registers were written */
    Span undefined[SH_VECTOR_REGISTERS]; /* what a register was loaded from, if it may only be stored again */
} Strip;

extern Strip strip;

void check_inside_strip(void);
const sh_operand *use_operand(int number, Use use);

#endif
