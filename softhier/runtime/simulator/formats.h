/* Number formats: how elements are stored, and what each operation makes of them. */
#ifndef FORMATS_H
#define FORMATS_H

#include "simulator.h"

const char *type_name(sh_type type);

static inline bool is_float(sh_type type) { return type >= SH_F16; }

static inline int64_t type_bytes(sh_type type)
{
    static const int8_t bytes[TYPE_COUNT] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return bytes[type];
}

/* Strides count elements. */
void load_values(sh_value *values, const void *memory, sh_type type, int64_t count, int64_t stride);
void store_values(void *memory, const sh_value *values, sh_type type, int64_t count, int64_t stride);

void cast_values(sh_value *result, const sh_value *a, sh_type to, sh_type from, int64_t count);

/* Brings each value into the type's range: floats round to nearest, integers wrap. */
void narrow_values(sh_value *values, sh_type type, int64_t count);

static inline float half_to_float(uint16_t half)
{
    union { uint32_t bits; float value; } wide = {(uint32_t)(half & 0x7fff) << 13};
    wide.value *= 0x1p112f; /* moves the exponent's bias, for subnormal numbers too */
    wide.bits |= ((half & 0x7c00) == 0x7c00 ? 0x7f800000u : 0) | (uint32_t)(half & 0x8000) << 16;
    return wide.value;
}

uint16_t round_to_half(double value);
uint16_t truncate_to_half(float value);

#endif
