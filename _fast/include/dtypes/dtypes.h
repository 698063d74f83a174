// The interface for other projects' host and device code: the tables, and the rounding of one value.
#pragma once

#include "codes.h"
#include "decoding.h"
#include "rounding.h"

namespace dtypes {

// The number that `to` gives an element type, or `no_number`.
DTYPES_TABLE constexpr int translate(int code, System from, System to) { return code_of(type_of(code, from), to); }

// DLPack's number is only a kind of type, so it needs the width too.
DTYPES_TABLE constexpr Type type_of_dlpack(int code, int bits, int lanes = 1) {
  for (int i = 0; i < int(Type::none) && lanes == 1 && code != no_number; i++) {
    const Type type = Type(i);
    if (code_of(type, System::dlpack) == code && bits == (type == Type::boolean ? 8 : format_of(type).bits)) return type;
  }
  return Type::none;
}

// What `encode` returns when there is no answer. It is a code of no format that `encode` takes.
constexpr uint64_t no_code = ~uint64_t{0};

// Floats, and the integer types that a double holds. int31 has no codes: it is stored as two planes.
DTYPES_INLINE constexpr bool can_encode(const Format& f) {
  return f.kind == Kind::floating || (f.kind == Kind::integer && f.bits <= 53 && f.bits != 31);
}

namespace scalar {

template <class U>
DTYPES_INLINE uint64_t encode_bits(U bits, const Format& to, Rounding mode, bool saturate, uint32_t random) {
  constexpr Carrier carrier = sizeof(U) == 4 ? Carrier{8, 23} : Carrier{11, 52};
  if (!can_encode(to) || (!to.has_nan && U(bits << 1) > carrier.infinity() << 1)) return no_code;
  if constexpr (sizeof(U) == 4) {
    // Widened by the core, since a cast to double would obey the caller's flush-to-zero flag.
    if (!can_carry(carrier, to, 0)) {
      const uint64_t wide = decode(uint64_t{bits}, make_decoder(float32, {11, 52}));
      return encode_bits(wide, to, mode, saturate, random);
    }
  }
  const Rule rule = make_rule(carrier, to, mode, saturate ? Saturation::all : Saturation::none);
  const Split<U> at = locate(bits, rule, mode == Rounding::stochastic);
  return mode == Rounding::stochastic ? encode_randomly(bits, at, U{random}, rule) : encode(bits, at, rule);
}

// Any other argument type is ambiguous here, so an int64 or a long double is never rounded twice.
DTYPES_INLINE uint32_t bits_of(float x) { return reinterpret<uint32_t>(x); }
DTYPES_INLINE uint64_t bits_of(double x) { return reinterpret<uint64_t>(x); }

}  // namespace scalar

// The code of a float or a double. `no_code` for a NaN that `to` lacks, and for stochastic rounding,
// which needs `encode_stochastic`.
template <class Float>
DTYPES_INLINE uint64_t encode(Float x, const Format& to, Rounding mode = Rounding::nearest_even, bool saturate = false) {
  return mode == Rounding::stochastic ? no_code : scalar::encode_bits(scalar::bits_of(x), to, mode, saturate, 0);
}

// The code that Python's `encode` gives the element at `index`, with the same seed.
template <class Float>
DTYPES_INLINE uint64_t encode_stochastic(Float x, const Format& to, uint64_t seed, uint64_t index, bool saturate = false) {
  const uint32_t random = uint32_t(mix(random_state(mix(seed), index)) >> 32 * (index & 1));
  return scalar::encode_bits(scalar::bits_of(x), to, Rounding::stochastic, saturate, random);
}

// The value of a code. NaN for anything that is no code of `from`.
DTYPES_INLINE double decode(uint64_t code, const Format& from) {
  if (!can_encode(from) || code > low_bits(from.bits)) return reinterpret<double>(nan_code(float64));
  if (from.kind == Kind::integer) return double(int64_t(code) - 2 * int64_t(code & sign_bit(from)));
  return reinterpret<double>(decode(code, make_decoder(from, {11, 52})));
}

// The value on the grid of `to`. NaN where `encode` has no code.
template <class Float>
DTYPES_INLINE double round(Float x, const Format& to, Rounding mode = Rounding::nearest_even, bool saturate = false) {
  return decode(encode(x, to, mode, saturate), to);
}

}  // namespace dtypes
