/* The matrix unit's arithmetic. Each element's terms are added in order, whatever the host's vector width. */
#include "halves.h"
#include "redmule.h"
#include "units.h"

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTORS = 4 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, VECTORS = 2 };
#else
enum { VECTOR_BYTES = 16, VECTORS = 2 };
#endif
enum { ROWS = 6, PANEL_BYTES = VECTORS * VECTOR_BYTES }; /* of the block of sums that stays in registers */

/* sums[ROWS][panel] += left[ROWS][depth] * right[depth][panel] */
#define DEFINE_BLOCK(name, type) \
    static void name(void *sums, const void *left, const void *right, int64_t depth, int64_t left_stride) \
    { \
        typedef type Vector __attribute__((vector_size(VECTOR_BYTES))); \
        Vector block[ROWS][VECTORS], *stored = sums; \
        const Vector *b = right; \
        const type *a = left; \
        UNROLLED(i, ROWS) UNROLLED(j, VECTORS) block[i][j] = stored[i * VECTORS + j]; \
        for (int64_t p = 0; p < depth; p++) \
            UNROLLED(i, ROWS) UNROLLED(j, VECTORS) block[i][j] += a[i * left_stride + p] * b[p * VECTORS + j]; \
        UNROLLED(i, ROWS) UNROLLED(j, VECTORS) stored[i * VECTORS + j] = block[i][j]; \
    }
#define UNROLLED(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < count; index++)

DEFINE_BLOCK(multiply_floats, float)
DEFINE_BLOCK(multiply_doubles, double)
DEFINE_BLOCK(multiply_integers, uint64_t)

static void widen(void *to, sh_type wide, const void *from, sh_type type, int64_t count)
{
    if (type == wide) {
        memcpy(to, from, count * type_bytes(type));
    } else if (type == SH_F16 && wide == SH_F32 && imitates_redmule()) {
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i] = read_half(((const uint16_t *)from)[i]);
    } else if (type == SH_F16 && wide == SH_F32) {
        widen_halves(to, from, count);
    } else if (wide == SH_F32) {
        for (int64_t i = 0; i < count; i++) {
            sh_value value;
            load_values(&value, (const char *)from + i * type_bytes(type), type, 1, 1);
            ((float *)to)[i] = value.real;
        }
    } else {
        load_values(to, from, type, count, 1);
        cast_values(to, to, wide, type, count);
    }
}

static void narrow(void *to, sh_type type, const void *from, sh_type wide, int64_t count, bool truncates)
{
    if (type == wide)
        memcpy(to, from, count * type_bytes(type));
    else if (type == SH_F16 && wide == SH_F32 && imitates_redmule())
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i] = written_half(((const float *)from)[i]);
    else if (type == SH_F16 && wide == SH_F32)
        narrow_floats(to, from, count, truncates);
    else if (type == SH_F8_E5M2 && wide == SH_F32 && truncates)
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)to)[i] = written_e5m2(((const float *)from)[i]);
    else if (wide == SH_F32)
        for (int64_t i = 0; i < count; i++)
            store_values((char *)to + i * type_bytes(type), &sh_real(((const float *)from)[i]), type, 1, 1);
    else
        store_values(to, from, type, count, 1);
}

static sh_type type_of_sums(const Product *p)
{
    bool are_floats = is_float(p->operand) && is_float(p->accumulator) && p->operand != SH_F64 && p->accumulator != SH_F64;
    return are_floats ? SH_F32 : is_float(p->accumulator) ? SH_F64 : SH_I64;
}

static char *scratch(int64_t bytes)
{
    static char *memory;
    static int64_t size;
    if (bytes > size) {
        free(memory);
        size = bytes;
        memory = allocate(bytes + VECTOR_BYTES, 1);
    }
    return memory + -(uintptr_t)memory % VECTOR_BYTES;
}

/* Rows and columns beyond the product's edge are computed from zeros, and dropped. */
void multiply(const Product *p, void *c, const void *a, const void *b)
{
    sh_type wide = type_of_sums(p);
    int64_t size = type_bytes(wide), operand_size = type_bytes(p->operand), sum_size = type_bytes(p->accumulator);
    int64_t width = PANEL_BYTES / size, block = p->truncates && sum_size < size && wide == SH_F32 ? p->block : p->k;
    char *sums = scratch((ROWS + p->k) * PANEL_BYTES + (p->m + ROWS) * p->k * size);
    char *right = sums + ROWS * PANEL_BYTES, *left = right + p->k * PANEL_BYTES;
    for (int64_t row = 0; row < p->m; row++)
        widen(left + row * p->k * size, wide, (const char *)a + row * p->a_stride * operand_size, p->operand, p->k);
    memset(left + p->m * p->k * size, 0, ROWS * p->k * size);

    for (int64_t col = 0; col < p->n; col += width) {
        int64_t cols = sh_min(width, p->n - col);
        if (cols < width)
            memset(sums, 0, (ROWS + p->k) * PANEL_BYTES);
        for (int64_t row = 0; row < p->k; row++)
            widen(right + row * PANEL_BYTES, wide, (const char *)b + (row * p->b_stride + col) * operand_size, p->operand, cols);
        for (int64_t row = 0; row < p->m; row += ROWS)
            for (int64_t done = 0; done < p->k; done += block) {
                int64_t rows = sh_min(ROWS, p->m - row), stride = p->c_stride * sum_size;
                char *corner = (char *)c + row * stride + col * sum_size;
                for (int64_t i = 0; i < rows; i++)
                    widen(sums + i * PANEL_BYTES, wide, corner + i * stride, p->accumulator, cols);
                (wide == SH_F32 ? multiply_floats : wide == SH_F64 ? multiply_doubles : multiply_integers)(
                    sums, left + (row * p->k + done) * size, right + done * PANEL_BYTES, sh_min(block, p->k - done), p->k);
                for (int64_t i = 0; i < rows; i++)
                    narrow(corner + i * stride, p->accumulator, sums + i * PANEL_BYTES, wide, cols, p->truncates);
            }
    }
}
