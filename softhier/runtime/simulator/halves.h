/* Runs of float16 to and from float32, with the processor's own instructions where it has them. */
#ifndef HALVES_H
#define HALVES_H

#include "formats.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

static inline void widen_halves(float *floats, const uint16_t *halves, int64_t count)
{
    int64_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves + i))));
#endif
    for (; i < count; i++)
        floats[i] = half_to_float(halves[i]);
}

static inline void narrow_floats(uint16_t *halves, const float *floats, int64_t count, bool truncates)
{
    int64_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
        __m256 wide = _mm256_loadu_ps(floats + i);
        /* Truncation alone would keep a sum that has overflowed at the largest finite number. */
        __m256 overflows = _mm256_cmp_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0f), wide), _mm256_set1_ps(65536), _CMP_GE_OQ);
        wide = _mm256_blendv_ps(wide, _mm256_mul_ps(wide, _mm256_set1_ps(__builtin_inff())), overflows);
        _mm_storeu_si128((__m128i *)(halves + i), truncates ? _mm256_cvtps_ph(wide, _MM_FROUND_TO_ZERO)
                                                            : _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    for (; i < count; i++)
        halves[i] = truncates ? truncate_to_half(floats[i]) : round_to_half(floats[i]);
}

#endif
