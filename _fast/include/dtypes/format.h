// A numeric format as a handful of parameters, and the codes that follow from them.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define DTYPES_INLINE __host__ __device__ __forceinline__
#else
#define DTYPES_INLINE inline __attribute__((always_inline))
#endif

namespace dtypes {

enum class Kind { boolean, integer, floating, complex };

struct Format {
  Kind kind;
  int bits, itemsize;
  bool is_signed;
  int exponent_bits, mantissa_bits, bias;  // these and the rest describe floats only
  bool has_inf, has_nan, has_negative_zero, has_zero;
};

DTYPES_INLINE constexpr uint64_t low_bits(int count) { return count ? ~uint64_t{0} >> (64 - count) : 0; }

DTYPES_INLINE constexpr uint64_t magnitude_mask(const Format& f) { return low_bits(f.bits - f.is_signed); }

DTYPES_INLINE constexpr uint64_t sign_bit(const Format& f) { return low_bits(f.bits) - magnitude_mask(f); }

// IEEE 754 gives its whole top exponent to Inf and NaN. The other layouts spend one code on each.
DTYPES_INLINE constexpr bool is_ieee(const Format& f) { return f.has_inf && f.has_nan && f.has_negative_zero; }

DTYPES_INLINE constexpr bool nan_replaces_negative_zero(const Format& f) {
  return f.has_nan && f.is_signed && !f.has_negative_zero;
}

// The code of the largest finite value. The next code is Inf, or else a NaN, if the format has either.
DTYPES_INLINE constexpr uint64_t max_code(const Format& f) {
  if (is_ieee(f)) return magnitude_mask(f) - low_bits(f.mantissa_bits) - 1;
  return magnitude_mask(f) - f.has_inf - (f.has_nan && !nan_replaces_negative_zero(f));
}

// The quiet NaN of a format that has one.
DTYPES_INLINE constexpr uint64_t nan_code(const Format& f) {
  if (is_ieee(f)) return magnitude_mask(f) - low_bits(f.mantissa_bits - 1);
  return nan_replaces_negative_zero(f) ? sign_bit(f) : magnitude_mask(f);
}

// The exponent of the smallest normal value. A format without zero has no subnormals to make room for.
DTYPES_INLINE constexpr int min_exponent(const Format& f) { return f.has_zero - f.bias; }

}  // namespace dtypes
