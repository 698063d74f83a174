// Chooses, stores and reads the scales of blocks, and applies them to a thread's values.
#pragma once

#include "memory.cuh"
#include "stages.cuh"

namespace dtypes {

DTYPES_INLINE float read_global(const Scales& s) {
  float global = 1;
  if (s.global) memcpy(&global, in_global_memory<char>(s.global), 4);
  return global;
}

// The code of the scale for a block with this largest magnitude.
DTYPES_INLINE uint32_t choose_scale(const Scales& s, uint32_t amax, float global) {
  if (s.rule.kind == ScaleKind::mx) return mx_scale_code(amax, s.rule);
  const float scale = unrounded_scale(as_float(amax), global, s.rule);
  const auto round = [&](auto bits) { return uint32_t(encode(bits, locate(bits, s.rounding, false), s.rounding)); };
  return s.is_e8m0 ? round(bits_of(double(scale))) : round(bits_of(scale));
}

// What `from_element` takes.
DTYPES_INLINE float scale_of(const Scales& s, uint32_t code, float global) {
  return s.is_e8m0 ? mx_scale(code) : as_float(decode(code, s.decoder)) * global;
}

// What `to_element` takes.
DTYPES_INLINE float factor_of(const Scales& s, uint32_t code, float global) {
  return s.rule.kind == ScaleKind::mx ? mx_reciprocal(code) : scale_of(s, code, global);
}

template <class U, int N, class Factor>
DTYPES_INLINE void to_elements(const ScaleRule& rule, U (&v)[N], Factor factor) {
  const auto scale_all = [&](const ScaleRule& r) {
    map<uint32_t>(v, [&](uint32_t x, int i) { return bits_of(to_element(as_float(x), factor(i), r)); });
  };
  // With these constants the compiler keeps a multiplication alone, and no branch for each value.
  if (rule.kind == ScaleKind::mx && !rule.integer_elements) scale_all(ScaleRule{ScaleKind::mx, false});
  else scale_all(rule);
}

// Spares the usual cases most of block_of's divisions.
DTYPES_INLINE uint64_t scale_number(const Scales& s, uint64_t index) {
  const Blocks& b = s.blocks;
  if (s.one_scale) return 0;
  if (b.matrices * b.rows > 1) return block_of(b, index);
  return b.block_columns == 32 ? index / 32 : b.block_columns == 16 ? index / 16 : index / b.block_columns;
}

// The code of the scale of the value at `index`.
DTYPES_INLINE uint32_t read_scale(const Scales& s, uint64_t index) {
  return read_item<uint32_t>(s.array, address_of(s.array, scale_number(s, index)));
}

// Scales values by what is already stored: into elements, or else back.
struct StoredScales {
  static constexpr Unrolled UNROLLED = Unrolled::common;
  Scales s;
  bool quantizes;

  // A run must lie in one row, and there in one block or across as many as it has values.
  bool takes_runs_of(int run) const {
    const Blocks& b = s.blocks;
    const bool fits = b.columns % run == 0 && (b.block_columns % run == 0 || b.block_columns == 1);
    return s.array.ndim == 1 && (s.one_scale || fits);
  }

  template <int RUN, int N, class Index> DTYPES_INLINE void read(float (&scales)[N], Index index) const {
    const float global = read_global(s);
    const auto use = [&](uint32_t code) { return quantizes ? factor_of(s, code, global) : scale_of(s, code, global); };
    if (RUN == 1) return map_rolled<float>(scales, [&](float, int i) { return use(read_scale(s, index(i))); });
    const int64_t stride = s.array.strides[0];
    UNROLL for (int run = 0; run < N; run += RUN) {
      char* address = s.array.data + int64_t(scale_number(s, index(run))) * stride;
      scales[run] = use(read_item<uint32_t>(s.array, address));
      UNROLL for (int i = 1; i < RUN; ++i) scales[run + i] = scales[run];
      if (s.blocks.block_columns != 1) continue;
      UNROLL for (int i = 1; i < RUN; ++i) scales[run + i] = use(read_item<uint32_t>(s.array, address + i * stride));
    }
  }

  template <int RUN, class U, int N, class Index> DTYPES_INLINE void apply(U (&v)[N], Index index) const {
    float scales[N] = {};
    read<RUN>(scales, index);
    if (quantizes) return to_elements(s.rule, v, [&](int i) { return scales[i]; });
    map<uint32_t>(v, [&](uint32_t element, int i) {
      return bits_of(from_element(as_float(element), scales[i], s.limit, s.rule));
    });
  }
};

// Scales a thread's values, which are one whole block, into elements, and stores the scale.
struct OwnScale {
  static constexpr Unrolled UNROLLED = Unrolled::common;
  Scales s;
  Mailbox* mailbox;

  template <int BLOCK, class Index> DTYPES_INLINE void apply(uint32_t (&v)[BLOCK], Index index) const {
    const float global = read_global(s);
    const uint32_t amax = largest_under(INT32_MAX, v), code = choose_scale(s, amax, global);
    if (amax >= FLOAT_INFINITY && mailbox) reject(mailbox, index(0));
    write_item(s.array, index(0) / BLOCK, code);
    const float factor = factor_of(s, code, global);
    to_elements(s.rule, v, [&](int) { return factor; });
  }
};

// Sets the scales that depend on no block of their own.
struct ScaleTensor {
  Scales s;
  uint64_t count;
  const Mailbox* mailbox;
  uint32_t given_amax;

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    const uint64_t number = block * THREADS + thread;
    const uint32_t amax = mailbox ? mailbox->findings.largest : given_amax;
    const float global = s.global ? global_scale(as_float(amax)) : 1;
    if (number == 0 && s.global) *in_global_memory<float>(s.global) = global;
    if (number < count) write_item(s.array, number, choose_scale(s, amax, global));
  }
};

}  // namespace dtypes
