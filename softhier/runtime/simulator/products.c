/* The matrix unit's arithmetic. */
#include "units.h"

#include "formats.h"

#define DEFINE_PRODUCT(name, type) \
    static void name(type *restrict c, const type *a, const type *restrict b, int64_t m, int64_t n, int64_t k, \
                     int64_t a_stride) \
    { \
        for (int64_t i = 0; i < m; i++) \
            for (int64_t p = 0; p < k; p++) \
                for (int64_t j = 0; j < n; j++) \
                    c[i * n + j] += a[i * a_stride + p] * b[p * n + j]; \
    }

DEFINE_PRODUCT(multiply_floats, float)
DEFINE_PRODUCT(multiply_doubles, double)
DEFINE_PRODUCT(multiply_integers, uint64_t)

static float *as_floats(const void *memory, sh_type type, int64_t count)
{
    float *floats = resize(NULL, count, sizeof(float));
    for (int64_t i = 0; i < count; i++)
        floats[i] = type == SH_F16 ? half_to_float(((const uint16_t *)memory)[i]) : ((const float *)memory)[i];
    return floats;
}

static void multiply_halves(const Product *p, void *c, const void *a, const void *b)
{
    float *left = as_floats(a, p->operand, p->m * p->k), *right = as_floats(b, p->operand, p->k * p->n);
    int64_t block = p->truncates ? p->block : p->k;
    for (int64_t done = 0; done < p->k; done += block) {
        float *sum = p->accumulator == SH_F16 ? as_floats(c, SH_F16, p->m * p->n) : c;
        multiply_floats(sum, left + done, right + done * p->n, p->m, p->n, sh_min(block, p->k - done), p->k);
        if (sum == c)
            continue;
        for (int64_t i = 0; i < p->m * p->n; i++)
            ((uint16_t *)c)[i] = p->truncates ? truncate_to_half(sum[i]) : round_to_half(sum[i]);
        free(sum);
    }
    free(left);
    free(right);
}

static sh_value *as_values(const void *memory, sh_type from, sh_type to, int64_t count)
{
    sh_value *values = resize(NULL, count, sizeof(sh_value));
    load_values(values, memory, from, count, 1);
    cast_values(values, values, to, from, count);
    return values;
}

static void multiply_widened(const Product *p, void *c, const void *a, const void *b)
{
    sh_type wide = is_float(p->accumulator) ? SH_F64 : SH_I64;
    sh_value *left = as_values(a, p->operand, wide, p->m * p->k), *right = as_values(b, p->operand, wide, p->k * p->n);
    sh_value *sum = as_values(c, p->accumulator, wide, p->m * p->n);
    if (wide == SH_F64)
        multiply_doubles(&sum->real, &left->real, &right->real, p->m, p->n, p->k, p->k);
    else
        multiply_integers((uint64_t *)sum, (uint64_t *)left, (uint64_t *)right, p->m, p->n, p->k, p->k);
    store_values(c, sum, p->accumulator, p->m * p->n, 1);
    free(left);
    free(right);
    free(sum);
}

void multiply(const Product *p, void *c, const void *a, const void *b)
{
    if (p->operand == SH_F32 && p->accumulator == SH_F32)
        multiply_floats(c, a, b, p->m, p->n, p->k, p->k);
    else if (p->operand == SH_F16 && (p->accumulator == SH_F16 || p->accumulator == SH_F32))
        multiply_halves(p, c, a, b);
    else
        multiply_widened(p, c, a, b);
}
