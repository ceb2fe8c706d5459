#include "arithmetic.h"

#include "clusters.h"
#include "formats.h"

#include <math.h>

#define EACH(from, to, expression) \
    for (int64_t i = 0; i < count; i++) { \
        __typeof__(a->from) x = a[i].from, y = b[i].from; \
        (void)y; \
        result[i].to = (expression); \
    } \
    return true
#define REALS(expression) EACH(real, real, expression)
#define REAL_TEST(expression) EACH(real, integer, expression)
#define INTEGERS(expression) EACH(integer, integer, (int64_t)(expression))

static double real_modulo(double x, double y)
{
    double rest = fmod(x, y);
    return rest == 0 ? copysign(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

static double real_floor_quotient(double x, double y)
{
    if (y == 0)
        return x / y;
    double rest = fmod(x, y), quotient = rint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return quotient == 0 ? copysign(0, x / y) : quotient;
}

static bool apply_to_reals(sh_op op, sh_value *result, const sh_value *a, const sh_value *b, int64_t count)
{
    switch (op) {
    case SH_ADD: REALS(x + y);
    case SH_SUB: REALS(x - y);
    case SH_MUL: REALS(x * y);
    case SH_DIV: REALS(x / y);
    case SH_FLOORDIV: REALS(real_floor_quotient(x, y));
    case SH_MOD: REALS(real_modulo(x, y));
    case SH_POW: REALS(pow(x, y));
    case SH_MIN: REALS(x < y || x != x ? x : y);
    case SH_MAX: REALS(x > y || x != x ? x : y);
    case SH_FMIN: REALS(x < y || y != y || (x == y && signbit(x)) ? x : y);
    case SH_FMAX: REALS(x > y || y != y || (x == y && !signbit(x)) ? x : y);
    case SH_LT: REAL_TEST(x < y);
    case SH_LE: REAL_TEST(x <= y);
    case SH_GT: REAL_TEST(x > y);
    case SH_GE: REAL_TEST(x >= y);
    case SH_EQ: REAL_TEST(x == y);
    case SH_NE: REAL_TEST(x != y);
    case SH_NEG: REALS(-x);
    case SH_ABS: REALS(fabs(x));
    case SH_SQRT: REALS(sqrt(x));
    case SH_EXP: REALS(exp(x));
    case SH_LOG: REALS(log(x));
    case SH_SIN: REALS(sin(x));
    case SH_COS: REALS(cos(x));
    case SH_TAN: REALS(tan(x));
    case SH_TANH: REALS(tanh(x));
    case SH_FLOOR: REALS(floor(x));
    case SH_CEIL: REALS(ceil(x));
    case SH_RINT: REALS(rint(x));
    case SH_TRUNC: REALS(trunc(x));
    case SH_CBRT: REALS(cbrt(x));
    case SH_EXP2: REALS(exp2(x));
    case SH_EXPM1: REALS(expm1(x));
    case SH_LOG2: REALS(log2(x));
    case SH_LOG10: REALS(log10(x));
    case SH_LOG1P: REALS(log1p(x));
    case SH_ERF: REALS(erf(x));
    case SH_ASIN: REALS(asin(x));
    case SH_ACOS: REALS(acos(x));
    case SH_ATAN: REALS(atan(x));
    case SH_SINH: REALS(sinh(x));
    case SH_COSH: REALS(cosh(x));
    case SH_ASINH: REALS(asinh(x));
    case SH_ACOSH: REALS(acosh(x));
    case SH_ATANH: REALS(atanh(x));
    case SH_COPYSIGN: REALS(copysign(x, y));
    case SH_FMOD: REALS(fmod(x, y));
    case SH_HYPOT: REALS(hypot(x, y));
    case SH_ATAN2: REALS(atan2(x, y));
    default: return false;
    }
}

static uint64_t floor_quotient(int64_t x, int64_t y, bool is_unsigned)
{
    if (y == 0)
        return 0;
    if (is_unsigned)
        return (uint64_t)x / (uint64_t)y;
    return y == -1 ? -(uint64_t)x : (uint64_t)(x / y - (x % y != 0 && (x < 0) != (y < 0)));
}

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

static bool apply_to_integers(sh_op op, sh_type type, sh_value *result, const sh_value *a, const sh_value *b,
                              int64_t count)
{
    /* Every narrower type has its true value in an int64_t. Unsigned arithmetic wraps where signed may not. */
    bool is_unsigned = type == SH_U64;
#define U(value) ((uint64_t)(value))
#define SIZE(x) (x < 0 && !is_unsigned ? -U(x) : U(x))
#define LESS(x, y) (is_unsigned ? U(x) < U(y) : x < y)
    switch (op) {
    case SH_ADD: INTEGERS(U(x) + U(y));
    case SH_SUB: INTEGERS(U(x) - U(y));
    case SH_MUL: INTEGERS(U(x) * U(y));
    case SH_RSUB: INTEGERS(U(y) - U(x));
    case SH_MULH: INTEGERS((is_unsigned ? (__int128)((unsigned __int128)U(x) * U(y) >> 1) >> 63 : (__int128)x * y >> 8 * type_bytes(type)));
    case SH_QUOT: INTEGERS(!y ? -U(1) : is_unsigned ? U(x) / U(y) : y == -1 ? -U(x) : U(x / y));
    case SH_FLOORDIV: INTEGERS(floor_quotient(x, y, is_unsigned));
    case SH_MOD: INTEGERS(y ? U(x) - floor_quotient(x, y, is_unsigned) * U(y) : 0);
    case SH_POW: INTEGERS(integer_power(x, y));
    case SH_MIN: INTEGERS(LESS(x, y) ? x : y);
    case SH_MAX: INTEGERS(LESS(y, x) ? x : y);
    case SH_AND: INTEGERS(x & y);
    case SH_OR: INTEGERS(x | y);
    case SH_XOR: INTEGERS(x ^ y);
    case SH_SHL: INTEGERS(U(y) < 64 ? U(x) << y : 0);
    case SH_SHR: INTEGERS(is_unsigned ? (U(y) < 64 ? U(x) >> y : 0) : U(x >> (U(y) < 64 ? y : 63)));
    case SH_LT: INTEGERS(LESS(x, y));
    case SH_LE: INTEGERS(!LESS(y, x));
    case SH_GT: INTEGERS(LESS(y, x));
    case SH_GE: INTEGERS(!LESS(x, y));
    case SH_EQ: INTEGERS(x == y);
    case SH_NE: INTEGERS(x != y);
    case SH_NEG: INTEGERS(-U(x));
    case SH_NOT: INTEGERS(type == SH_BOOL ? !x : ~x);
    case SH_ABS: INTEGERS(SIZE(x));
    case SH_GCD: INTEGERS(common_divisor(SIZE(x), SIZE(y)));
    default: return false;
    }
}

void apply_operation(sh_op op, sh_type type, sh_value *result, const sh_value *a, const sh_value *b, int64_t count)
{
    if (!(is_float(type) ? apply_to_reals(op, result, a, b, count) : apply_to_integers(op, type, result, a, b, count)))
        fault("operation %d does not exist for %s", op, type_name(type));
    if (op < SH_LT || op > SH_NE)
        narrow_values(result, type, count);
}

void multiply_and_add(sh_type type, sh_value *sum, const sh_value *a, const sh_value *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (is_float(type))
            sum[i].real = fma(a[i].real, b[i].real, sum[i].real);
        else
            sum[i].integer = (int64_t)(U(a[i].integer) * U(b[i].integer) + U(sum[i].integer));
    narrow_values(sum, type, count);
}

const char *routine_name(sh_op op)
{
    static const char *const names[] = {
        [SH_FLOORDIV] = "floordiv", [SH_MOD] = "mod", [SH_POW] = "pow", [SH_FLOOR] = "floor", [SH_CEIL] = "ceil",
        [SH_RINT] = "rint", [SH_TRUNC] = "trunc", [SH_COPYSIGN] = "copysign", [SH_GCD] = "gcd", [SH_FMOD] = "fmod",
        [SH_HYPOT] = "hypot", [SH_ATAN2] = "atan2", [SH_CBRT] = "cbrt", [SH_EXP2] = "exp2", [SH_EXPM1] = "expm1",
        [SH_LOG] = "log", [SH_LOG2] = "log2", [SH_LOG10] = "log10", [SH_LOG1P] = "log1p", [SH_ERF] = "erf",
        [SH_SIN] = "sin", [SH_COS] = "cos", [SH_TAN] = "tan", [SH_ASIN] = "asin", [SH_ACOS] = "acos",
        [SH_ATAN] = "atan", [SH_SINH] = "sinh", [SH_COSH] = "cosh", [SH_TANH] = "tanh", [SH_ASINH] = "asinh",
        [SH_ACOSH] = "acosh", [SH_ATANH] = "atanh",
    };
    return (size_t)op < sizeof names / sizeof *names ? names[op] : NULL;
}

sh_value apply_function(const sh_function *function, sh_type type, sh_value a, sh_value b, sh_value c)
{
    if (!is_float(type))
        fault("%s does not exist for %s", function->name, type_name(type));
    sh_value values[] = {a, b, c};
    narrow_values(values, type, 3);
    values[0].real = function->compute(values[0].real, values[1].real, values[2].real);
    narrow_values(values, type, 1);
    return values[0];
}
