// Runs a plan's stages over a thread's registers.
//
// All threads take the same branch, once a stage, and each branch is an unrolled loop. So one kernel
// serves every pair of formats. Lanes of 64 bits serve the plans that have an item so wide.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cmath>

#include "dtypes/scaling.h"
#include "launch.cuh"

namespace dtypes {

// Replaces each v[i] by function(v[i], i), with the value taken as a `Value`.
template <class Value, class U, int N, class Function> DTYPES_INLINE void map(U (&v)[N], Function function) {
  UNROLL for (int i = 0; i < N; ++i) v[i] = function(Value(only_here(v[i])), i);
}

// Registers cannot be indexed, so a loop that is not unrolled takes the first few and moves the others up.
template <int FEW = 1, class U, int N> DTYPES_INLINE void advance(U (&v)[N]) {
  UNROLL for (int i = FEW; i < N; ++i) v[i - FEW] = v[i];
}

// `map` in little code, for rare work.
template <class Value, int FEW, class U, int N, class Function>
DTYPES_INLINE void map_rolled(U (&v)[N], Function function) {
  KEEP_ROLLED for (int part = 0; part < N / FEW; ++part) {
    U results[FEW];
    UNROLL for (int i = 0; i < FEW; ++i) results[i] = function(Value(v[i]), part * FEW | i);
    advance<FEW>(v);
    UNROLL for (int i = 0; i < FEW; ++i) v[N - FEW + i] = results[i];
  }
}

DTYPES_INLINE float as_float(uint32_t bits) { return reinterpret<float>(bits); }
DTYPES_INLINE uint32_t bits_of(float value) { return reinterpret<uint32_t>(value); }
DTYPES_INLINE uint64_t bits_of(double value) { return reinterpret<uint64_t>(value); }

// The random bits of element `index + ahead`. Pass an `index` that the compiler knows to be even and a
// constant `ahead`, and neighbours share one call of `mix`.
DTYPES_INLINE uint32_t random_bits(uint64_t key, uint64_t index, int ahead = 0) {
  const uint64_t state = random_state(key, index) + (random_state(0, ahead) - random_state(0, 0));
  return mix(state) >> 32 * ((index + ahead) & 1);
}

// It passes over a NaN.
template <class U, int N> DTYPES_INLINE float largest_magnitude(const U (&v)[N]) {
  float largest = 0;
  UNROLL for (int i = 0; i < N; ++i) largest = fmaxf(largest, fabsf(as_float(v[i])));
  return largest;
}

// No less than the largest, and NaN if any is. The adder has time to spare, where the integer units have none.
template <class U, int N> DTYPES_INLINE float sum_of_magnitudes(const U (&v)[N]) {
  float sum = 0;
  UNROLL for (int i = 0; i < N; ++i) sum += fabsf(as_float(v[i]));
  return sum;
}

// The hardware's conversions.

// Whether a NaN is to stay one, which is all that they can do with it.
DTYPES_INLINE bool keeps_nan(const Rule& r) { return r.largest[0] + r.has_inf < r.for_nan && r.for_nan < r.sign_bit; }

template <int N> DTYPES_INLINE void round_to_bfloat16(uint32_t (&v)[N]) {
  UNROLL for (int i = 0; i < N; i += 2) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(as_float(v[i]), as_float(v[i + 1]));
    const uint32_t codes = reinterpret<uint32_t>(pair);
    v[i] = codes & 0xffff, v[i + 1] = codes >> 16;
  }
}

// The instruction always saturates. The code after the largest is the one that shows an overflow.
template <int N>
DTYPES_INLINE void round_to_float8(uint32_t (&v)[N], __nv_fp8_interpretation_t format, float overflows_above) {
  const auto round = [&](bool may_overflow) {
    UNROLL for (int i = 0; i < N; i += 2) {
      const float2 pair = {as_float(v[i]), as_float(v[i + 1])};
      const uint32_t codes = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, format);
      v[i] = (codes & 0xff) + (may_overflow && fabsf(pair.x) > overflows_above);
      v[i + 1] = (codes >> 8) + (may_overflow && fabsf(pair.y) > overflows_above);
    }
  };
  if (overflows_above < INFINITY && !for_all(largest_magnitude(v) <= overflows_above)) round(true);
  else round(false);
}

// Returns false where this device lacks the instruction.
template <int N> DTYPES_INLINE bool round_by_instruction(Shortcut shortcut, const Rule& rule, uint32_t (&v)[N]) {
  if (shortcut == TO_BFLOAT16) return round_to_bfloat16(v), true;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
  return false;
#else
  // Half a step past the largest value is a tie, which goes down in E4M3 (464) and up in E5M2 (61440).
  const bool saturates = rule.for_infinity == rule.largest[0];
  if (shortcut == TO_E4M3) round_to_float8(v, __NV_E4M3, saturates ? INFINITY : 464);
  else round_to_float8(v, __NV_E5M2, saturates ? INFINITY : 61440 - 0x1p-8f);
  return true;
#endif
}

template <> DTYPES_INLINE float magnitude_up_to(float x, float limit) { return fminf(fabsf(x), limit); }

// Finite values to nearest even, into a small float or integer.
template <int N> DTYPES_INLINE void round_by_adder(const Stage& stage, uint32_t (&v)[N]) {
  const Rule& r = stage.rule;
  const uint32_t mask = r.code_mask, sign = r.sign_bit;
  if (r.target == Target::integer) {
    const float lowest = -int32_t(r.largest[1]), highest = int32_t(r.largest[0]);
    return map<uint32_t>(v, [&](uint32_t x, int) {
      return bits_of(fminf(fmaxf(as_float(x), lowest), highest) + WHOLE) & mask;
    });
  }
  const uint32_t dropped = 23 - stage.mantissa_bits, base = r.normal_base >> 1;
  const uint32_t to_sign = 31 - ((bits_of(float(sign)) >> 23) - 127);
  const Grid grid{as_float(base + (uint32_t(r.limit[0]) << dropped)), base + (1 << 23), dropped};
  map<uint32_t>(v, [&](uint32_t x, int) { return (nearest_code(as_float(x), grid) & mask) | (x >> to_sign & sign); });
}

// The stages. Those that can reject return a mask, with bit i for v[i].

template <class U, int N> DTYPES_INLINE uint32_t largest_under(uint32_t mask, const U (&v)[N]) {
  uint32_t largest = 0;
  UNROLL for (int i = 0; i < N; ++i) largest = greater(largest, uint32_t(v[i]) & mask);
  return largest;
}

// Callers make what they know of the two rules constant, and the compiler drops that part of the core.
// It takes FEW values at a time, or the compiler would start on more than the registers hold.
template <class Bits, int FEW = 16, class U, int N, class Random>
DTYPES_INLINE void round_by_core(const Stage& stage, Action action, const Rule& grid, const Rule& codes, U (&v)[N],
                                 Random open_random) {
  const auto random = open_random();
  const auto round = [&](Bits bits, int i) {
    Split<Bits> at = locate(bits, grid, action == ROUND_RANDOMLY);
    if constexpr (sizeof(Bits) == 8) {
      if (stage.loading == INTEGERS) at = locate_integer(bits, stage.source_signed);
    }
    if (action == ROUND_RANDOMLY) return encode_randomly(bits, at, Bits(random(i)), codes);
    return action == ROUND ? encode(bits, at, codes) : holds(bits, at, codes);
  };
  if constexpr (FEW < N) map_rolled<Bits, FEW>(v, round);
  else map<Bits>(v, round);
}

// Arithmetic, not memory, limits the narrow formats. So finite float32 values, bound for a common kind
// of type, get a copy of the core for each kind of mode.
template <int N, class Random>
DTYPES_INLINE void round_finite(const Stage& stage, Target target, uint32_t (&v)[N], Random random) {
  Rule grid = stage.rule;
  grid.target = target, grid.least_signed = 0;
  Rule codes = grid;
  codes.infinity = ~uint64_t{0}, codes.infinity_overflows = true;  // no magnitude reaches it
  if (stage.action == ROUND_RANDOMLY) {
    round_by_core<uint32_t>(stage, ROUND_RANDOMLY, grid, codes, v, random);
  } else if (grid.sign_selects) {
    codes.sign_selects = top_bit<uint32_t>();
    round_by_core<uint32_t>(stage, ROUND, grid, codes, v, random);
  } else {
    codes.odd_selects = 1, codes.sign_selects = 0;
    round_by_core<uint32_t>(stage, ROUND, grid, codes, v, random);
  }
}

template <bool QUICK, class Bits, class U, int N, class Random>
DTYPES_INLINE uint32_t round_floats(const Stage& stage, U (&v)[N], Random random) {
  const Rule& r = stage.rule;
  if constexpr (sizeof(U) == 4 && QUICK) {
    const auto all_finite = [&] { return for_all(sum_of_magnitudes(v) < INFINITY); };
    const bool has_instruction = stage.shortcut && stage.shortcut != BY_FLOATS;
    if (has_instruction && (keeps_nan(r) || all_finite()) && round_by_instruction(stage.shortcut, r, v))
      return 0;
    if (stage.action != CHECK_EXACT && all_finite()) {
      if (stage.shortcut) return round_by_adder(stage, v), 0;
      if (r.target == Target::integer) return round_finite(stage, Target::integer, v, random), 0;
      if (r.target == Target::signed_float && !r.least_signed)
        return round_finite(stage, Target::signed_float, v, random), 0;
    }
  }
  uint32_t rejected = 0;
  if (stage.rejects) UNROLL for (int i = 0; i < N; ++i) rejected |= uint32_t(Bits(v[i] << 1) > Bits(r.infinity)) << i;
  round_by_core<Bits, 4>(stage, stage.action, r, r, v, random);
  return rejected;
}

template <class U, int N> DTYPES_INLINE void decode_to_float32(const Decoder& d, U (&v)[N]) {
  const uint32_t magnitude = d.magnitude_mask, sign = d.sign_bit, unit = d.rebias + bits_of(1.f);
  const bool is_usual = d.first_normal && d.nan_code != d.sign_bit && unit < FLOAT_INFINITY;
  if (is_usual && (d.max_code == magnitude || for_all(largest_under(magnitude, v) <= d.max_code))) {
    // No code is special, and a GPU multiplies subnormals at full speed.
    const uint32_t kept = sign << d.sign_shift | magnitude << d.shift;
    return map<uint32_t>(v, [&](uint32_t code, int) {
      return bits_of(as_float(int32_t(code << d.sign_shift) >> (d.sign_shift - d.shift) & kept) * as_float(unit));
    });
  }
  map<uint32_t>(v, [&](uint32_t code, int) { return decode(code, d); });
}

template <class Integer, class U, int N> DTYPES_INLINE uint32_t convert_integers(const Stage& stage, U (&v)[N]) {
  const int unused = 8 * (sizeof(U) - stage.source_size);
  const Integer lowest = stage.lowest, highest = stage.highest;
  const U mask = stage.code_mask;
  uint32_t rejected = 0;
  map<U>(v, [&](U item, int) { return Integer(item << unused) >> unused; });
  if (stage.action == CHECK_RANGE) {
    map<Integer>(v, [&](Integer n, int) { return lowest <= n && n <= highest; });
  } else if (stage.action == CLAMP) {
    map<Integer>(v, [&](Integer n, int i) {
      const Integer clamped = lesser(greater(n, lowest), highest);
      if (clamped != n) rejected |= 1u << i;
      return clamped & mask;
    });
  } else if (sizeof(U) == 4 || stage.result_size == 4) {
    map<Integer>(v, [](Integer n, int) { return bits_of(float(n)); });
  } else {
    map<Integer>(v, [](Integer n, int) { return bits_of(double(n)); });
  }
  return stage.rejects ? rejected : 0;
}

// The stages that read or write float64.
template <int N, class Random>
DTYPES_INLINE uint32_t run_wide_stage(const Stage& stage, uint64_t (&v)[N], Random random) {
  if (stage.action == DECODE) {
    map<uint64_t>(v, [&](uint64_t code, int) { return decode(code, stage.decoder); });
  } else if (stage.action == REPLACE_NAN) {
    const uint64_t infinity = bits_of(double(INFINITY)), replacement = bits_of(stage.replacement);
    map<uint64_t>(v, [&](uint64_t bits, int) { return bits << 1 > infinity << 1 ? replacement : bits; });
  } else if (stage.action == RESIZE_FLOAT && stage.result_size == 8) {
    map<uint32_t>(v, [](uint32_t bits, int) { return bits_of(double(as_float(bits))); });
  } else if (stage.action == RESIZE_FLOAT) {
    map<uint64_t>(v, [](uint64_t bits, int) { return bits_of(float(reinterpret<double>(bits))); });
  } else {
    return round_floats<false, uint64_t>(stage, v, random);
  }
  return 0;
}

DTYPES_INLINE bool is_wide(const Stage& stage) { return stage.source_size == 8 || stage.result_size == 8; }

template <bool QUICK, class U, int N, class Random>
DTYPES_INLINE uint32_t run_stage(const Stage& stage, U (&v)[N], Random random) {
  switch (stage.action) {
    case CLAMP:
    case CHECK_RANGE:
    case INTEGER_TO_FLOAT:
      return stage.source_signed ? convert_integers<std::make_signed_t<U>>(stage, v) : convert_integers<U>(stage, v);
    case EXTEND: {
      // `lowest` is the sign bit and all above it, or zero.
      const U lowest = stage.lowest, mask = stage.code_mask, item = low_bits(8 * stage.result_size);
      map<U>(v, [&](U code, int) { return (((code & mask) ^ -lowest) + lowest) & item; });
      return 0;
    }
    default:
      if constexpr (sizeof(U) == 8) {
        if (is_wide(stage)) return run_wide_stage(stage, v, random);
      }
  }
  if (stage.action == SHIFT_LEFT) {
    map<uint32_t>(v, [&](uint32_t code, int) { return code << stage.decoder.shift; });
  } else if (stage.action == DECODE) {
    decode_to_float32(stage.decoder, v);
  } else if (stage.action == WIDEN_FLOAT16) {
    map<uint16_t>(v, [](uint16_t code, int) { return bits_of(__half2float(__half_raw{code})); });
  } else if (stage.action == NARROW_TO_FLOAT16) {
    UNROLL for (int i = 0; i < N; i += 2) {
      const __half2_raw codes = __floats2half2_rn(as_float(v[i]), as_float(v[i + 1]));
      v[i] = codes.x, v[i + 1] = codes.y;
    }
  } else {
    return round_floats<QUICK, uint32_t>(stage, v, random);
  }
  return 0;
}

// Runs the stages from `first` up to `end`. `random()(i)` gives the random bits for v[i], and `scale(quantizes)` is
// called at the program's `scales_at`. QUICK adds the shortcuts of rounding, which are most of a kernel's code.
template <bool QUICK, class U, int N, class Random, class Scale>
DTYPES_INLINE uint32_t run_program(const Program& p, int first, int end, U (&v)[N], Random random, Scale scale) {
  uint32_t rejected = 0;
  KEEP_ROLLED for (int i = first;; ++i) {
    if (i == p.scales_at[0]) scale(true);
    if (i == p.scales_at[1]) scale(false);
    if (i == end) return rejected;
    rejected |= run_stage<QUICK>(p.stages[i], v, random);
  }
}

// Runs the stages that read values as floats, which are all that come before any scaling.
template <class U, int N> DTYPES_INLINE void read_as_floats(const Program& p, U (&v)[N]) {
  const auto random = [] { return [](int) { return 0u; }; };
  run_program<false>(p, 0, p.scales_at[0] < 0 ? p.count : p.scales_at[0], v, random, [](bool) {});
}

inline bool needs_wide_lanes(const ConversionJob& job) {
  const Stage* stages = job.program.stages;
  return job.x.itemsize == 8 || job.x.packed_bits > 32 || std::any_of(stages, stages + job.program.count, is_wide);
}

}  // namespace dtypes
