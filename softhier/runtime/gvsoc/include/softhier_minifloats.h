/* bfloat16 and the 8-bit floats, to and from the bits of a float32. The cores have no instructions for all of them. */
#ifndef SOFTHIER_MINIFLOATS_H
#define SOFTHIER_MINIFLOATS_H

SH_INLINE uint32_t sh_gv_from_minifloat(sh_type type, uint32_t code)
{
    if (type == SH_BF16)
        return code << 16;
    uint32_t fraction = type == SH_F8_E4M3 ? 3 : 2, bias = type == SH_F8_E4M3 ? 7 : 15;
    uint32_t sign = code >> 7 << 31, size = code & 0x7f, exponent = 127 - bias;
    if (size >= (type == SH_F8_E4M3 ? 0x7f : 0x7c))
        return sign | (size == 0x7c ? 0x7f800000 : 0x7fc00000);
    if (!size)
        return sign;
    for (; !(size >> fraction); size <<= 1) /* a subnormal number */
        exponent--;
    return sign | ((size << (23 - fraction)) + (exponent << 23));
}

/* Ties go to even, and nothing saturates. */
SH_INLINE uint32_t sh_gv_to_minifloat(sh_type type, uint32_t bits)
{
    uint32_t size = bits & 0x7fffffff, is_nan = size > 0x7f800000;
    if (type == SH_BF16)
        return (bits >> 16 & 0x8000) | (is_nan ? 0x7fc0 : (size + 0x7fff + (size >> 16 & 1)) >> 16);
    uint32_t shift = type == SH_F8_E4M3 ? 20 : 21, least = type == SH_F8_E4M3 ? 121 : 113; /* a normal number's exponent */
    uint32_t overflow = type == SH_F8_E4M3 ? 0x7f : 0x7c, sign = bits >> 24 & 0x80;
    if (is_nan)
        return sign | overflow | 2;
    if (size >> 23 < least) {
        shift += least - (size >> 23);
        size = (size & 0x7fffff) | 0x800000;
    } else
        size -= (least - 1) << 23;
    uint32_t code = shift > 24 ? 0 : (size + (1u << (shift - 1)) - 1 + (size >> shift & 1)) >> shift;
    return sign | (code < overflow ? code : overflow);
}

#endif
