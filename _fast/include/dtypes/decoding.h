// From a float format's code to the same value as float32 or float64.
#pragma once

#include "lanes.h"
#include "rule.h"

namespace dtypes {

struct Decoder {
  int shift, sign_shift;
  uint64_t magnitude_mask, sign_bit, first_normal, max_code, inf_code, nan_code;  // in the format
  uint64_t rebias, exponent_one, infinity;                                        // in the carrier
};

// Whether all normal values are normal in the carrier. float64 can decode every narrower format.
DTYPES_INLINE constexpr bool can_decode(const Format& from, Carrier to) { return normal_field(from, to) >= 1; }

DTYPES_INLINE constexpr Decoder make_decoder(const Format& from, Carrier to) {
  const uint64_t no_code = ~uint64_t{0};
  Decoder d{};
  d.shift = to.mantissa_bits - from.mantissa_bits;
  d.sign_shift = to.width() - from.bits;
  d.magnitude_mask = magnitude_mask(from);
  d.sign_bit = sign_bit(from);
  d.exponent_one = uint64_t{1} << to.mantissa_bits;
  d.rebias = (to.bias() - from.bias) * d.exponent_one;
  d.first_normal = from.has_zero && d.rebias ? uint64_t{1} << from.mantissa_bits : 0;
  d.max_code = max_code(from);
  d.inf_code = from.has_inf ? d.max_code + 1 : no_code;
  d.nan_code = nan_replaces_negative_zero(from) ? nan_code(from) : no_code;
  d.infinity = to.infinity();
  return d;
}

template <class U> DTYPES_INLINE U decode(U code, const Decoder& d) {
  const U magnitude = code & all<U>(d.magnitude_mask), nan = all<U>(d.infinity | d.exponent_one >> 1);
  U bits = (magnitude << d.shift) + all<U>(d.rebias);
  // A subnormal 0.m is 1.m in the lowest binade, less the smallest normal. The subtraction is exact.
  const U subnormal = subtract_floats(U(bits + all<U>(d.exponent_one)), all<U>(d.rebias + d.exponent_one));
  bits = magnitude < all<U>(d.first_normal) ? subnormal : bits;
  bits = magnitude > all<U>(d.max_code) ? nan : bits;
  bits = magnitude == all<U>(d.inf_code) ? all<U>(d.infinity) : bits;
  if (d.nan_code == d.sign_bit) bits = code == all<U>(d.nan_code) ? nan : bits;
  return (bits & (~U{} >> 1)) | (code & all<U>(d.sign_bit)) << d.sign_shift;
}

}  // namespace dtypes
