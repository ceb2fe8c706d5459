#include "formats.h"

#include "minifloats.h"

#include <math.h>

#define INTEGER_TYPES(X) \
    X(SH_BOOL, bool) X(SH_I8, int8_t) X(SH_U8, uint8_t) X(SH_I16, int16_t) X(SH_U16, uint16_t) \
    X(SH_I32, int32_t) X(SH_U32, uint32_t) X(SH_I64, int64_t) X(SH_U64, uint64_t)

#define MINIFLOAT_TYPES(X) X(SH_BF16, uint16_t, BFLOAT16) X(SH_F8_E4M3, uint8_t, E4M3) X(SH_F8_E5M2, uint8_t, E5M2)

#define EACH(statement) \
    for (int64_t i = 0; i < count; i++) \
        statement; \
    break

enum { HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_SIGN = 0x8000 };

const char *type_name(sh_type type)
{
    static const char *const names[TYPE_COUNT] = {
        "bool",   "int8",    "uint8",   "int16",   "uint16",   "int32",         "uint32",     "int64",
        "uint64", "float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2"};
    return names[type];
}

uint16_t round_to_half(double value)
{
    union { double value; uint64_t bits; } wide = {fabs(value)};
    uint16_t sign = signbit(value) ? HALF_SIGN : 0;
    if (!(wide.value < 65520))
        return sign | (isnan(value) ? HALF_NAN : HALF_INFINITY);
    if (wide.value < 0x1p-14)
        return sign | (uint16_t)rint(wide.value * 0x1p24);
    uint64_t rounded = wide.bits + (UINT64_C(1) << 41) - 1 + (wide.bits >> 42 & 1); /* ties go to even */
    return sign | (uint16_t)((rounded >> 42) - ((1023 - 15) << 10));
}

uint16_t truncate_to_half(float value)
{
    uint16_t nearest = round_to_half(value);
    return nearest - (fabsf(value) < 65536 && fabsf(half_to_float(nearest)) > fabsf(value));
}

void load_values(sh_value *values, const void *memory, sh_type type, int64_t count, int64_t stride)
{
    switch (type) {
#define LOAD(type, stored) case type: EACH(values[i].integer = ((const stored *)memory)[i * stride]);
        INTEGER_TYPES(LOAD)
#define DECODE(type, stored, format) case type: EACH(values[i].real = decoded(format, ((const stored *)memory)[i * stride]));
        MINIFLOAT_TYPES(DECODE)
    case SH_F16: EACH(values[i].real = half_to_float(((const uint16_t *)memory)[i * stride]));
    case SH_F32: EACH(values[i].real = ((const float *)memory)[i * stride]);
    case SH_F64: EACH(values[i].real = ((const double *)memory)[i * stride]);
    }
}

void store_values(void *memory, const sh_value *values, sh_type type, int64_t count, int64_t stride)
{
    switch (type) {
#define STORE(type, stored) case type: EACH(((stored *)memory)[i * stride] = (stored)values[i].integer);
        INTEGER_TYPES(STORE)
#define ENCODE(type, stored, format) case type: EACH(((stored *)memory)[i * stride] = encoded(format, values[i].real));
        MINIFLOAT_TYPES(ENCODE)
    case SH_F16: EACH(((uint16_t *)memory)[i * stride] = round_to_half(values[i].real));
    case SH_F32: EACH(((float *)memory)[i * stride] = (float)values[i].real);
    case SH_F64: EACH(((double *)memory)[i * stride] = values[i].real);
    }
}

void narrow_values(sh_value *values, sh_type type, int64_t count)
{
    switch (type) {
#define WRAP(type, stored) case type: EACH(values[i].integer = (stored)values[i].integer);
        INTEGER_TYPES(WRAP)
#define ROUND(type, stored, format) case type: EACH(values[i].real = decoded(format, encoded(format, values[i].real)));
        MINIFLOAT_TYPES(ROUND)
    case SH_F16: EACH(values[i].real = half_to_float(round_to_half(values[i].real)));
    case SH_F32: EACH(values[i].real = (float)values[i].real);
    case SH_F64: break;
    }
}

static int64_t real_to_integer(double value, sh_type to)
{
    if (to == SH_BOOL)
        return value != 0;
    if (to == SH_U64 && value >= 0x1p63 && value < 0x1p64)
        return (int64_t)(uint64_t)value;
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

void cast_values(sh_value *result, const sh_value *a, sh_type to, sh_type from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (is_float(to) == is_float(from))
            result[i] = a[i];
        else if (is_float(to))
            result[i].real = from == SH_U64 ? (double)(uint64_t)a[i].integer : (double)a[i].integer;
        else
            result[i].integer = real_to_integer(a[i].real, to);
    }
    narrow_values(result, to, count);
}
