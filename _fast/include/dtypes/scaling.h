// The scale of a block, and the way from a value to an element and back. All arithmetic is float32.
// F is float, or a compiler vector of floats.
#pragma once

#include "lanes.h"

namespace dtypes {

enum class ScaleKind { mx, nvfp4, plain };

struct ScaleRule {
  ScaleKind kind;
  bool integer_elements;  // MXINT8: an element counts 64ths
  float element_max;

  // MX: what is added to the largest magnitude's bits before its exponent is taken.
  uint32_t addend, subnormal_addend, element_exponent;

  // The others: a scale is kept within these, so that it is finite and not zero once rounded.
  float least, most;

  bool never_infinite;  // neither an element nor a scale can be Inf
};

constexpr uint32_t FLOAT_INFINITY = 0x7f800000;

// The E8M0 code, from the bits of the block's largest magnitude.
DTYPES_INLINE uint32_t mx_scale_code(uint32_t amax, const ScaleRule& r) {
  const uint32_t exponent = (amax + (amax >> 23 ? r.addend : r.subnormal_addend)) >> 23;
  return amax >= FLOAT_INFINITY ? 255 : subtract_or_zero(lesser(exponent, 254u), r.element_exponent);
}

DTYPES_INLINE float mx_scale(uint32_t code) {
  // 2^-127 is subnormal. Its bit is also the one that turns Inf into NaN.
  return reinterpret<float>(code << 23 | (code == 0 || code >= 255 ? 1u << 22 : 0));
}

// Exact, so multiplying by it is dividing by the scale.
DTYPES_INLINE float mx_reciprocal(uint32_t code) { return mx_scale(code == 255 ? code : 254 - code); }

// NVFP4's scale for the tensor. Its floor keeps every block's scale times it normal.
DTYPES_INLINE float global_scale(float amax) { return amax == 0 ? 1 : greater(amax / (6 * 448), 0x1p-117f); }

// Any other scale, before it is rounded to nearest in its type. `global` is 1 outside NVFP4.
DTYPES_INLINE float unrounded_scale(float amax, float global, const ScaleRule& r) {
  const float scale = amax / (r.element_max * global);
  return (r.kind == ScaleKind::nvfp4 ? scale : amax) == 0 ? 1 : lesser(greater(scale, r.least), r.most);
}

// The element before rounding. `factor` is mx_reciprocal, or else the rounded scale times `global`.
// It is a true division there: a rounded reciprocal would move values across ties.
template <class F> DTYPES_INLINE F to_element(F x, F factor, const ScaleRule& r) {
  if (r.kind != ScaleKind::mx) return x / factor;
  if (!r.integer_elements) return x * factor;
  return factor == factor ? greater(F(x * factor * 64), F(F{} - 127)) : F{};
}

// `scale` includes `global`. A product of finite numbers stays within `limit`.
template <class F> DTYPES_INLINE F from_element(F element, F scale, float limit, const ScaleRule& r) {
  const F value = (r.integer_elements ? element * (1.f / 64) : element) * scale;
  const F clamped = lesser(F(F{} + limit), greater(F(F{} - limit), value));
  if (r.never_infinite) return clamped;
  return (element - element) + (scale - scale) == 0 ? clamped : value;
}

// An array as a stack of matrices, cut into blocks. The scales lie in the blocks' C order.
struct Blocks {
  uint64_t matrices, rows, columns, block_rows, block_columns;
  uint64_t down, across;  // blocks in one matrix
};

DTYPES_INLINE uint64_t block_of(const Blocks& b, uint64_t index) {
  const uint64_t row = index / b.columns;
  return (row / b.rows * b.down + row % b.rows / b.block_rows) * b.across + index % b.columns / b.block_columns;
}

}  // namespace dtypes
