// A block's scale, and the way from a value to an element and back, for every scheme and device.
//
//   measure   the block's extent: its largest magnitude, or with a zero point how far it reaches on each side of 0
//   choose    a scale, and a zero point, from that
//   apply     them to each value
//
// All arithmetic is float32. F is float, or a compiler vector of floats.
#pragma once

#include "rounding.h"

namespace dtypes {

enum class Element { floating, integer, codebook };

// A float element's values, in float32's terms.
struct Grid {
  float largest;
  uint32_t smallest_normal, dropped_bits;  // the first is a float's bits
};

// The constants of one scheme, as a Rule holds those of one conversion.
struct SchemeRule {
  Element element;
  bool power_of_two;  // E8M0 scales, by the MX rules
  bool has_zero_point, has_tensor_scale;

  // A power of two: what is added to the extent's bits before its exponent is taken, and what after.
  int32_t addend, element_exponent;

  // Any other scale is extent / reach. Its bounds keep it finite and not zero once it is rounded.
  float reach, least, most, for_zeros;
  float tensor_reach, least_global, most_global, global_for_zeros;

  Grid grid;
  bool rounds_by_adder;  // `nearest_code` can stand in for the core

  // Integers. MXINT8 has 64 steps to a unit.
  float lowest, highest, steps;
  bool rounds_first;  // to an int32 by `to_whole`, in a mode that adding the zero point would move
  Rule to_whole;
};

// `values` is by code. The thresholds between neighbours form a binary tree, whose level n starts at 2^n.
struct Codebook {
  int bits;
  bool is_sorted;  // so that an entry's rank is its code
  float values[256], thresholds[256], code_of_rank[256];  // the last holds integers' bits
};

constexpr uint32_t FLOAT_INFINITY = 0x7f800000;
constexpr float FLOAT_MAX = 0x1.fffffep127f;

// Choose.

// The E8M0 code, from the bits of the block's largest magnitude.
DTYPES_INLINE uint32_t power_code(uint32_t amax, const SchemeRule& r) {
  // A subnormal's bits count units of 2^-149. As a float, that count has the exponent that they lack.
  const uint32_t normalised = amax >> 23 ? amax : reinterpret<uint32_t>(float(int32_t(amax)));
  const int32_t field = int32_t((normalised + r.addend) >> 23) - (amax >> 23 ? 0 : 149);
  const int32_t exponent = lesser(field, 254) - r.element_exponent;
  return amax >= FLOAT_INFINITY ? 255 : lesser(greater(exponent, 0), 254);
}

DTYPES_INLINE float power_scale(uint32_t code) {
  // 2^-127 is subnormal. Its bit is also the one that turns Inf into NaN.
  return reinterpret<float>(code << 23 | (code == 0 || code >= 255 ? 1u << 22 : 0));
}

// Exact, so multiplying by it is dividing by the scale.
DTYPES_INLINE float power_reciprocal(uint32_t code) { return power_scale(code == 255 ? code : 254 - code); }

// The scale for the tensor. Its bounds keep every block's scale times it normal.
DTYPES_INLINE float global_scale(float amax, const SchemeRule& r) {
  return amax == 0 ? r.global_for_zeros : lesser(greater(amax / r.tensor_reach, r.least_global), r.most_global);
}

// A scale before it is rounded to nearest in its type. `global` is 1 where there is none.
DTYPES_INLINE float unrounded_scale(float extent, float global, const SchemeRule& r) {
  const float scale = extent / (r.reach * global);
  return (r.has_tensor_scale ? scale : extent) == 0 ? r.for_zeros : lesser(greater(scale, r.least), r.most);
}

// The same with a zero point. Halving both sides keeps the sum finite.
DTYPES_INLINE float unrounded_scale(float above, float below, float global, const SchemeRule& r) {
  const float part = above + below > FLOAT_MAX ? 0.5f : 1;
  return unrounded_scale(above * part + below * part, global * part, r);
}

// Adding this rounds a small number to nearest even, and leaves that integer in the low bits.
constexpr float WHOLE = 0x1.8p23f;

template <class F> DTYPES_INLINE F nearest_whole(F x) { return x + WHOLE - WHOLE; }

// `scale` includes the global one, here and below.
template <class F> DTYPES_INLINE F zero_point(F below, F scale, const SchemeRule& r) {
  return nearest_whole(lesser(F(r.lowest + below / scale), F(F{} + r.highest)));
}

// Apply.

// From a value in units of its scale to the element before rounding.
template <class F> DTYPES_INLINE F from_quotient(F element, F zero, const SchemeRule& r) {
  if (r.power_of_two && r.element == Element::integer) return greater(F(element * r.steps), F(F{} + r.lowest));
  if (!r.has_zero_point) return element;
  if (r.rounds_first) {
    const auto bits = reinterpret<typename BitsOf<F>::type>(element);
    element = int32_to_float<F>(encode(bits, locate(bits, r.to_whole, false), r.to_whole));
  }
  return element + zero;
}

// `factor` is power_reciprocal, or else the scale.
// It is a true division there: a rounded reciprocal would move values across ties.
template <class F> DTYPES_INLINE F to_element(F x, F factor, F zero, const SchemeRule& r) {
  return from_quotient<F>(r.power_of_two ? x * factor : x / factor, zero, r);
}

// The codes of a block with a NaN scale are those of zero.
template <class F> DTYPES_INLINE F unless_nan(F element, F factor) { return factor == factor ? element : F{}; }

// Rounding to nearest even by the processor's adder, for a small float. Beside a power of two whose last place is the
// grid's step, a magnitude loses its lower bits.
//
//   magnitude                  1.mmm xxxxxxxxxxxxxxxxxxxx
//   + offset     1.00000000000 0 000
//   sum          1.00000000000 1 mmm                         the low bits count steps
template <class U> DTYPES_INLINE U binade_of(U magnitude, const Grid& g) {
  return greater(U(magnitude & FLOAT_INFINITY), all<U>(g.smallest_normal));
}

template <class F> DTYPES_INLINE F nearest_magnitude(F element, const Grid& g) {
  const F clamped = magnitude_up_to(element, g.largest);
  const F offset = reinterpret<F>(binade_of(reinterpret<typename BitsOf<F>::type>(clamped), g) + (g.dropped_bits << 23));
  return clamped + offset - offset;
}

// In the low byte, without the sign. The offset's own low bits count the steps in the binades below.
template <class F> DTYPES_INLINE auto nearest_code(F element, const Grid& g) {
  using U = typename BitsOf<F>::type;
  const F magnitude = magnitude_up_to(element, g.largest);
  const U binade = binade_of(reinterpret<U>(magnitude), g);
  const uint32_t rest = (g.dropped_bits << 23) - (g.smallest_normal >> g.dropped_bits);
  return reinterpret<U>(magnitude + reinterpret<F>(binade + rest + (binade >> all<U>(g.dropped_bits))));
}

// The code of the nearest entry. A tie goes to the lower one.
template <class F> DTYPES_INLINE auto nearest_entry(F element, const Codebook& book, int bits) {
  typename BitsOf<F>::type rank{};
  for (int level = 0; level < bits; ++level)
    rank = element > entry<F>(book.thresholds + (1 << level), rank, 1 << level) ? rank + rank + 1 : rank + rank;
  return book.is_sorted ? rank : reinterpret<decltype(rank)>(entry<F>(book.code_of_rank, rank, 1 << bits));
}

// What an element is multiplied by, from a scale as stored. Some files hold the tensor's scale as a divisor.
DTYPES_INLINE float multiplier(float scale, float global, bool divides, const SchemeRule& r) {
  return r.power_of_two ? scale * (1 / r.steps) : divides ? scale / global : scale * global;
}

// `element` is already less its zero point. A product of finite numbers stays within `limit`.
template <class F> DTYPES_INLINE F from_element(F element, F multiplier, float limit) {
  const F value = element * multiplier, clamped = lesser(F(F{} + limit), greater(F(F{} - limit), value));
  return (element - element) + (multiplier - multiplier) == 0 ? clamped : value;
}

// An array as a stack of matrices, cut into blocks. The scales lie in the blocks' C order.
struct Blocks {
  uint64_t matrices, rows, columns, block_rows, block_columns;
  uint64_t down, across;  // blocks in one matrix
};

}  // namespace dtypes
