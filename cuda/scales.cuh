// Chooses, stores and reads the scales of blocks, and applies them to a thread's values.
#pragma once

#include "items.cuh"
#include "stages.cuh"

namespace dtypes {

DTYPES_INLINE float read_global(const Scales& s) {
  float global = 1;
  if (s.global) memcpy(&global, in_global_memory<char>(s.global), 4);
  return global;
}

DTYPES_INLINE float scale_value(const Scales& s, uint32_t code) {
  if (s.rule.power_of_two) return power_scale(code);
  if (s.by_float64) return float(reinterpret<double>(decode(uint64_t{code}, s.decoder)));
  return as_float(decode(code, s.decoder));
}

// All that a block's values need.
struct alignas(16) BlockScale {
  float factor, reciprocal;  // what `to_element` takes, and one over it, or NaN where `divide` cannot use that
  float multiplier, zero;
};

DTYPES_INLINE BlockScale scale_of(const Scales& s, uint32_t code, uint32_t zero_code, float global) {
  const float m = multiplier(scale_value(s, code), global, s.global_divides, s.rule);
  const float zero = s.rule.lowest < 0 ? float(int8_t(zero_code)) : float(zero_code);
  if (s.rule.power_of_two) return {power_reciprocal(code), NAN, m, zero};
  return {m, 0x1p-40f < m && m < 0x1p40f ? 1 / m : NAN, m, zero};
}

// Stores the scale and any zero point of a block with this extent.
DTYPES_INLINE BlockScale choose(const Scales& s, uint64_t block, Extent extent, float global) {
  uint32_t code = power_code(extent.above, s.rule);
  if (!s.rule.power_of_two) {
    const float scale = unrounded_scale(as_float(extent.above), as_float(extent.below), global, s.rule);
    const auto round = [&](auto bits) { return uint32_t(encode(bits, locate(bits, s.rounding, false), s.rounding)); };
    code = s.by_float64 ? round(bits_of(double(scale))) : round(bits_of(scale));
  }
  write_item(s.array, block, code);
  BlockScale scale = scale_of(s, code, 0, global);
  if (s.rule.has_zero_point) {
    const int32_t zero = zero_point(as_float(extent.below), scale.factor, s.rule);
    write_item(s.zero_points, block, zero);
    scale.zero = zero;
  }
  return scale;
}

// The stored scale of the value at `index`.
DTYPES_INLINE BlockScale scale_at(const Scales& s, uint64_t index) {
  const auto& b = s.dividing;
  const uint64_t row = index / b.columns, band = row / b.rows * s.blocks.down + row % b.rows / b.block_rows;
  const uint64_t block = s.one_scale ? 0 : band * s.blocks.across + index % b.columns / b.block_columns;
  const uint32_t zero_code = s.rule.has_zero_point ? read_item(s.zero_points, block) : 0;
  return scale_of(s, read_item(s.array, block), zero_code, read_global(s));
}

// Below, `scale(i)` is the BlockScale of v[i], and GROUP neighbours share one.

// A product with the rounded reciprocal, corrected once by its remainder, is the rounded quotient (Brisebarre, Muller
// and Raina, 2004) unless something underflows or overflows. It takes a third of a division's instructions.
template <int GROUP, class U, int N, class Scale> DTYPES_INLINE void divide(U (&v)[N], Scale scale) {
  float bound = sum_of_magnitudes(v);
  uint32_t least = UINT32_MAX;  // but for zeros
  UNROLL for (int i = 0; i < N; ++i) least = lesser(least, 2 * uint32_t(v[i]) - 1);
  UNROLL for (int i = 0; i < N; i += GROUP) bound += scale(i).reciprocal;
  if (!for_all(bound < 0x1p80f && least > 2 * bits_of(0x1p-80f)))
    return map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(as_float(x) / scale(i).factor); });
  map<uint32_t>(v, [&](uint32_t x, int i) {
    const float quotient = as_float(x) * scale(i).reciprocal, excess = fmaf(quotient, scale(i).factor, -as_float(x));
    return bits_of(fmaf(-excess, scale(i).reciprocal, quotient));  // in this form, -0 keeps its sign
  });
}

// From float32 to what the element's stages round, or to a codebook's codes.
template <int GROUP, class U, int N, class Scale>
DTYPES_INLINE void to_elements(const SchemeRule& rule, const Codebook& book, U (&v)[N], Scale scale) {
  if (!rule.power_of_two) divide<GROUP>(v, scale);
  else map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(as_float(x) * scale(i).factor); });

  // With these constants the compiler keeps one case alone, and no branch for each value.
  const auto finish = [&](bool is_mx_integer, bool rounds_first) {
    SchemeRule r = rule;
    r.element = Element::integer, r.power_of_two = is_mx_integer;
    r.has_zero_point = !is_mx_integer, r.rounds_first = rounds_first;
    map<uint32_t>(v, [&](uint32_t x, int i) {
      return bits_of(unless_nan(from_quotient(as_float(x), scale(i).zero, r), scale(i).factor));
    });
  };
  if (rule.element == Element::codebook) {
    if (rule.power_of_two)
      map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(unless_nan(as_float(x), scale(i).factor)); });
    if (book.bits == 4) map<uint32_t>(v, [&](uint32_t x, int) { return nearest_entry(as_float(x), book, 4); });
    else map_rolled<uint32_t, 1>(v, [&](uint32_t x, int) { return nearest_entry(as_float(x), book, book.bits); });
  } else if (rule.element == Element::integer && rule.power_of_two) {
    finish(true, false);
  } else if (rule.has_zero_point) {
    rule.rounds_first ? finish(false, true) : finish(false, false);
  }
}

// From lanes as the decoding stages leave them, a codebook's codes or any other element as float32, to values.
template <int GROUP, class U, int N, class Scale>
DTYPES_INLINE void from_elements(const Scales& s, const Codebook& book, U (&v)[N], Scale scale) {
  if (s.rule.element == Element::codebook)
    map<uint32_t>(v, [&](uint32_t code, int) { return bits_of(book.values[code]); });
  if (s.rule.has_zero_point) map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(as_float(x) - scale(i).zero); });
  float multipliers = 0;
  UNROLL for (int i = 0; i < N; i += GROUP) multipliers += fabsf(scale(i).multiplier);
  if (for_all(sum_of_magnitudes(v) * multipliers <= s.limit))
    return map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(as_float(x) * scale(i).multiplier); });
  map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(from_element(as_float(x), scale(i).multiplier, s.limit)); });
}

// Scales an octet by what is already stored: into elements, or else back.
struct StoredScales {
  Scales s;

  template <class U> DTYPES_INLINE void apply(U (&v)[OCTET], Octet octet, bool quantizes) const {
    BlockScale scales[OCTET] = {};
    const auto read = [&](BlockScale, int i) { return scale_at(s, octet.index(i < octet.count ? i : 0)); };
    map_rolled<BlockScale, 1>(scales, read);
    const auto scale = [&](int i) { return scales[i]; };
    if (quantizes) to_elements<1>(s.rule, s.codebook, v, scale);
    else from_elements<1>(s, s.codebook, v, scale);
  }
};

// Sets the scales that depend on no block of their own.
struct ScaleTensor {
  static constexpr int RESIDENT = 1;
  Scales s;
  uint64_t count;
  const Mailbox* mailbox;
  uint32_t given_amax;

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    const uint64_t number = block * THREADS + thread;
    const Extent extent = mailbox ? mailbox->findings.extent : Extent{given_amax, 0};
    const float global = s.global ? global_scale(as_float(extent.above), s.rule) : 1;
    if (number == 0 && s.global) *in_global_memory<float>(s.global) = global;
    if (number < count) choose(s, number, extent, global);
  }
};

}  // namespace dtypes
