/* The matrix, vector and transpose units. A job's results are computed when it starts and kept from use until its wait. */
#ifndef UNITS_H
#define UNITS_H

#include "memory.h"

void open_vector_units(void);

/* The DMA needs the cluster's L1 for that long. A running MMU job stands by for all of a copy inside the L1, and
 * for the part of other transfers that meets it in a bank. */
void take_l1_from_mmu(const Cluster *cluster, double cycles, bool is_local);
/* Flits from the network cost it more, as far as its ports have no time to make up for them. */
void write_beside_mmu(const Cluster *cluster, int64_t flits);

/* Scalar work inside a strip function is done by the core that drives the vector unit. */
void charge_scalar_work(Cycle cycles);

/* c[m][n] += a[m][k] * b[k][n], summing `block` terms in at least 32 bits before each rounding to c's type. */
typedef struct {
    sh_type operand, accumulator;
    int64_t m, n, k, block;
    int64_t c_stride, a_stride, b_stride;
    bool truncates; /* as RedMulE does with float16. It rounds ties of float8_e5m2 away from zero. */
} Product;

void multiply(const Product *product, void *c, const void *a, const void *b);

#endif
