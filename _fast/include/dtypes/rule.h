// The constants of one conversion, derived once from its formats and keywords for rounding.h.
#pragma once

#include "format.h"

namespace dtypes {

enum class Rounding { nearest_even, nearest_away, toward_zero, toward_positive, toward_negative, to_odd, stochastic };

// What becomes the largest finite value: nothing, finite values that overflow, or Inf as well.
enum class Saturation { none, finite, all };

// The IEEE layout in which a lane carries a value: float16, bfloat16, float32, float64, or the top
// half of one of the last two.
struct Carrier {
  int exponent_bits, mantissa_bits;
  DTYPES_INLINE constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  DTYPES_INLINE constexpr int width() const { return 1 + exponent_bits + mantissa_bits; }
  DTYPES_INLINE constexpr uint64_t infinity() const { return low_bits(exponent_bits) << mantissa_bits; }
};

// `top_bits` is a float whose code, sign and all, is the value's own top bits. Overflow is then a carry.
enum class Target { signed_float, unsigned_float, integer, wide_integer, top_bits };

struct Rule {
  Target target;

  // The grid. A magnitude is the carrier's bits shifted left by one, which drops the sign.
  int exponent_shift;
  uint64_t exponent_one, infinity, normal_base, subnormal_shift;

  // The mode. One bit, the code's lowest or the value's sign, picks a threshold and a limit.
  uint64_t odd_selects, sign_selects, threshold[2], limit[2];
  bool is_nearest;  // or stochastic: no mode with a direction

  // The codes. `largest` is by sign.
  uint64_t largest[2], sign_bit, code_mask, least_signed, zeroless;
  uint64_t for_infinity, for_nan, for_negative, for_zero;
  bool has_inf, has_nan;
  bool infinity_overflows;  // like any large value, so that it needs no test of its own
};

// The precision of the grid. An integer type is treated as a float whose subnormals are its values.
DTYPES_INLINE constexpr int grid_bits(const Format& to, Carrier from) {
  if (to.kind == Kind::floating) return to.mantissa_bits;
  return to.bits - to.is_signed < from.mantissa_bits ? to.bits - to.is_signed : from.mantissa_bits;
}

// The carrier's exponent field at the grid's smallest normal value.
DTYPES_INLINE constexpr int normal_field(const Format& to, Carrier from) {
  return from.bias() + (to.kind == Kind::floating ? min_exponent(to) : grid_bits(to, from));
}

// Whether `from` can be rounded into `to` directly, with `spare` bits below the grid everywhere.
DTYPES_INLINE constexpr bool can_carry(Carrier from, const Format& to, int spare) {
  return to.bits <= from.width() && grid_bits(to, from) + spare <= from.mantissa_bits &&
         normal_field(to, from) >= 1 && normal_field(to, from) <= 2 * from.bias();
}

// The magnitude goes up if the dropped fraction, with a half as `half`, exceeds the threshold.
DTYPES_INLINE constexpr void set_mode(Rule& r, Rounding mode, uint64_t half, uint64_t overflow) {
  const uint64_t never = 2 * half - 1, always = 0, top = r.largest[0];
  const uint64_t modes[7][6] = {
      // odd sign  thresholds          limits
      {1, 0,    half, half - 1,     overflow, overflow},  // nearest_even
      {0, 0,    half - 1, half - 1, overflow, overflow},  // nearest_away
      {0, 0,    never, never,       top, top},            // toward_zero
      {0, half, always, never,      overflow, top},       // toward_positive
      {0, half, never, always,      top, overflow},       // toward_negative
      {1, 0,    always, never,      top, top},            // to_odd
      {0, 0,    never, never,       overflow, overflow},  // stochastic, which brings its own threshold
  };
  // Without zero, each code is one less than the grid's, so odd and even swap. Ties go up there.
  const auto& row = modes[int(r.zeroless && mode == Rounding::nearest_even ? Rounding::nearest_away : mode)];
  const int swap = r.zeroless && mode == Rounding::to_odd;
  r.is_nearest = mode <= Rounding::nearest_away || mode == Rounding::stochastic;
  r.odd_selects = row[0], r.sign_selects = row[1];
  r.threshold[0] = row[2 + swap], r.threshold[1] = row[3 - swap];
  r.limit[0] = row[4], r.limit[1] = row[5];
}

// Needs can_carry(from, to, 0). NaN becomes the format's NaN, or code 0, until `for_nan` is changed.
DTYPES_INLINE constexpr Rule make_rule(Carrier from, const Format& to, Rounding mode, Saturation saturation) {
  const bool is_float = to.kind == Kind::floating;
  Rule r{};
  r.target = is_float ? (to.is_signed ? Target::signed_float : Target::unsigned_float)
                      : (to.bits - to.is_signed > from.mantissa_bits ? Target::wide_integer : Target::integer);

  r.exponent_shift = from.mantissa_bits + 1;
  r.exponent_one = uint64_t{1} << r.exponent_shift;
  r.infinity = from.infinity() << 1;
  r.normal_base = (normal_field(to, from) - 1) * r.exponent_one;
  r.subnormal_shift = r.exponent_shift - grid_bits(to, from) + normal_field(to, from) - 1;

  r.zeroless = !to.has_zero;
  r.largest[0] = max_code(to) + r.zeroless;
  r.largest[1] = !to.is_signed ? 0 : is_float ? r.largest[0] : sign_bit(to);
  r.sign_bit = sign_bit(to);
  r.code_mask = low_bits(to.bits);
  r.least_signed = !to.has_negative_zero;
  r.has_inf = to.has_inf, r.has_nan = to.has_nan;

  const uint64_t visible_overflow = r.largest[0] + (to.has_inf || to.has_nan);
  r.for_infinity = saturation == Saturation::all ? r.largest[0] : visible_overflow;
  r.for_nan = r.for_negative = to.has_nan ? nan_code(to) : 0;
  r.for_zero = to.has_zero || saturation != Saturation::none ? 0 : r.for_nan;
  const uint64_t overflow = saturation == Saturation::none ? visible_overflow : r.largest[0];
  set_mode(r, mode, uint64_t{1} << (from.width() - 1), overflow);
  r.infinity_overflows = r.limit[0] == r.for_infinity && r.limit[1] == r.for_infinity &&
                         (r.infinity - r.normal_base) >> (r.exponent_shift - grid_bits(to, from)) > r.largest[0];
  return r;
}

// A stochastic rule for float32, moved onto its top 16 bits.
DTYPES_INLINE constexpr Rule for_top_half(Rule r) {
  r.exponent_shift -= 16, r.subnormal_shift -= 16;
  r.exponent_one >>= 16, r.infinity >>= 16, r.normal_base >>= 16;
  return r;
}

}  // namespace dtypes
