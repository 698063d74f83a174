// The intrinsics of the loops that work on float32 lanes, most of them over scaled formats.
#pragma once

#include "cpu/loops/bytes.h"
#include "dtypes/scaling.h"

namespace dtypes {

template <> struct BitsOf<Floats> { using type = Lanes32; };
template <> DTYPES_INLINE Floats int32_to_float(Lanes32 n) { return __builtin_convertvector(Ints(n), Floats); }

#ifdef __AVX512BW__
template <> DTYPES_INLINE Floats magnitude_up_to(Floats x, float limit) {
  return _mm512_range_ps(x, repeat(limit), 0b1010);  // the lesser magnitude, without its sign
}
#endif

constexpr int three_of_four(int i) { return (i + i / 3) % 64; }

DTYPES_INLINE Doubles load_widened(const float* from) {
#ifdef __AVX512BW__
  return _mm512_cvtps_pd(load<__m256>(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(load<__m128>(from));
#else
  return load_as<Doubles, float>(reinterpret_cast<const char*>(from));
#endif
}

// From float32, or from bfloat16 if `size` is 2.
DTYPES_INLINE Floats load_floats(const void* from, int size) {
  if (size == 4) return load<Floats>(from);
#ifdef __AVX512BW__
  Lanes16 order;
  for (int i = 0; i < 32; ++i) order[i] = i / 2;
  return Floats(_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, Native(order), _mm512_castsi256_si512(load<__m256i>(from))));
#elif defined(__AVX2__)
  Lanes32 order;
  for (int i = 0; i < 8; ++i) order[i] = 0x01008080 + 0x02020000 * i;
  return Floats(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(from)), Native(order)));
#else
  return Floats(load_as<Lanes32, uint16_t>(static_cast<const char*>(from)) << 16);
#endif
}

// The low bytes of four vectors' lanes.
DTYPES_INLINE Lanes8 low_bytes(Lanes32 a, Lanes32 b, Lanes32 c, Lanes32 d) {
#if defined(X86) && !defined(__AVX512VBMI__)
  const auto pack = [](Lanes32 x, Lanes32 y) { return X86(packus_epi32)(Native(x & 255), Native(y & 255)); };
  return in_order(Lanes8(X86(packus_epi16)(pack(a, b), pack(c, d))));
#else
  return shuffle<even_lane>(Lanes8(halves_of(a, b).fraction), Lanes8(halves_of(c, d).fraction));
#endif
}

// A byte for each lane, which is `bit` where the lane's sign is set.
DTYPES_INLINE Lanes8 sign_bytes(Floats a, Floats b, Floats c, Floats d, uint8_t bit) {
#ifdef __AVX512VBMI__
  const Lanes8 tops = shuffle<odd_lane>(Lanes8(halves_of(a, b).whole), Lanes8(halves_of(c, d).whole));
#else
  const Lanes8 tops = in_order(top_bits(Lanes32(a), Lanes32(b), Lanes32(c), Lanes32(d)));
#endif
  return tops >= 128 ? all<Lanes8>(bit) : Lanes8{};
}

// Packed codes of up to 4 bits, from code `first` on. The bits above each are left as they come. 8 bytes are read.
DTYPES_INLINE Lanes32 load_packed(const char* from, size_t first, int bits) {
  const uint64_t word = load<uint64_t>(from + first * bits / 8) >> first * bits % 8;
  Lanes32 shifts;
  for (int i = 0; i < lane_count<Lanes32>; ++i) shifts[i] = i;
#ifdef __AVX512VBMI__
  return Lanes32(_mm512_multishift_epi64_epi8(Native(shifts * bits), Native(all<Lanes64>(word))));
#elif defined(__AVX512BW__)
  return (shifts < 8 ? all<Lanes32>(word) : all<Lanes32>(word >> 8 * bits)) >> shifts % 8 * bits;
#else
  return all<Lanes32>(word) >> shifts * bits;
#endif
}

// The first code goes lowest. `bits` is 4, or with byte shuffles 2 or 6.
DTYPES_INLINE void store_packed(char* to, Lanes8 codes, int bits) {
  if (bits == 4) return store_as<uint8_t>(to, Lanes16(codes) | Lanes16(codes) >> 4);
#ifdef __AVX512VBMI__
  const Native pairs = _mm512_maddubs_epi16(Native(codes), Native(all<Lanes16>(1 | 256 << bits)));
  const Lanes32 fours = Lanes32(_mm512_madd_epi16(pairs, Native(all<Lanes32>(1 | 65536 << 2 * bits))));
  if (bits == 2) return store_as<uint8_t>(to, fours);
  _mm512_mask_storeu_epi8(to, low_bits(48), Native(shuffle<three_of_four>(Lanes8(fours), Lanes8(fours))));
#endif
}

// Reads a page of the table at a time, where a shuffle can index one. Memory must go on for a page past `size`.
template <> DTYPES_INLINE Floats entry(const float* table, Lanes32 index, int size) {
  constexpr int lanes = lane_count<Floats>;
  if (size == 1) return repeat(*table);
#if defined(__AVX512BW__)
  if (size <= lanes) return _mm512_permutexvar_ps(Native(index), load<Floats>(table));
  Floats found{};
  for (int page = 0; page < size; page += 2 * lanes) {
    const Floats low = load<Floats>(table + page), high = load<Floats>(table + page + lanes);
    found = index >= uint32_t(page) ? Floats(_mm512_permutex2var_ps(low, Native(index), high)) : found;
  }
  return found;
#else
#ifdef __AVX2__
  const auto page = [&](int first) { return _mm256_permutevar8x32_ps(load<Floats>(table + first), Native(index)); };
  if (size <= lanes) return page(0);
  if (size <= 2 * lanes) return _mm256_blendv_ps(page(0), page(lanes), Floats(index << 28));
#elif !defined(X86)
  if (size <= 16) return Floats(vqtbl4q_u8(load<uint8x16x4_t>(table), Lanes8((index & (size - 1)) * 0x04040404 + 0x03020100)));
#endif
  Floats found;
  for (int i = 0; i < lanes; ++i) found[i] = table[index[i] & (size - 1)];
  return found;
#endif
}

// The greater of each two neighbours. AVX2 shuffles quickly only within 16 bytes, so it crosses them once, at the end.
template <class V> DTYPES_INLINE V pair_maxima(V a, V b) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
  V even, odd;
  if constexpr (width<V> == 32) {
    even = V(_mm256_shuffle_ps(Floats(a), Floats(b), 0x88)), odd = V(_mm256_shuffle_ps(Floats(a), Floats(b), 0xdd));
  } else {  // in two steps, as a maximum with the neighbour needs no shuffle
    even = odd = V(_mm256_packs_epi32(Native(Ints(greater(a, V(Lanes32(a) << 16))) >> 16),
                                      Native(Ints(greater(b, V(Lanes32(b) << 16))) >> 16)));
  }
  return V(_mm256_permute4x64_epi64(Native(greater(even, odd)), 0xd8));
#else
  return greater(shuffle<even_lane>(a, b), shuffle<odd_lane>(a, b));
#endif
}

// Lane i is the largest of block i's `size` lanes, once each is xored with `flip` and anded with `mask`. The vectors
// lie `step` bytes apart. Merging neighbours, level by level, spares each block its own reduction across a vector.
template <int size, class V> DTYPES_INLINE V block_maxima(const char* from, size_t step, V flip, V mask) {
  if constexpr (size == 1) {
    return (load<V>(from) ^ flip) & mask;
  } else {
    const V a = block_maxima<size / 2>(from, step, flip, mask);
    const V b = block_maxima<size / 2>(from + size / 2 * step, step, flip, mask);
    return pair_maxima(a, b);
  }
}
// The same, where `size` is a power of two up to 32.
template <class V, int most = 32> DTYPES_INLINE V maxima_of(const char* from, int size, size_t step, V flip, V mask) {
  if constexpr (most > 1)
    if (size < most) return maxima_of<V, most / 2>(from, size, step, flip, mask);
  return block_maxima<most>(from, step, flip, mask);
}

// Lane i of vector j becomes lane j of vector i.
DTYPES_INLINE void transpose(Floats* v) {
  constexpr int lanes = lane_count<Floats>;
#pragma GCC unroll 4
  for (int level = 1; level < lanes; level *= 2) {
    Floats next[lanes];
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; ++i) {
      next[i] = Floats(shuffle<even_lane>(Lanes32(v[2 * i]), Lanes32(v[2 * i + 1])));
      next[lanes / 2 + i] = Floats(shuffle<odd_lane>(Lanes32(v[2 * i]), Lanes32(v[2 * i + 1])));
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) v[i] = next[i];
  }
}

// Lane i takes the byte that `order` names in its second byte, times factors[i] / 256. It reads 16 bytes.
DTYPES_INLINE Lanes32 pick_bits(const char* from, Lanes32 order, Lanes32 factors) {
#ifdef X86
  const Native bytes = Native(repeat_16(reinterpret_cast<const uint8_t*>(from)));
  return Lanes32(X86(mulhi_epu16)(X86(shuffle_epi8)(bytes, Native(order)), Native(factors)));
#else
  return Lanes32(vqtbl1q_u8(load<Lanes8>(from), Lanes8(order))) * factors >> 16;
#endif
}

// Of a codebook of 16.
DTYPES_INLINE Floats nearest_value(Floats x, const Codebook& book) {
  return entry<Floats>(book.values, nearest_entry(x, book, 4), 16);
}

// Toward zero. Taken as unsigned, what is beyond the range gives a large number.
DTYPES_INLINE Lanes32 truncated(Floats x) {
#ifdef X86
  return Lanes32(X86(cvttps_epi32)(x));
#else
  return vcvtq_u32_f32(x);
#endif
}

DTYPES_INLINE Floats if_set(Lanes32 bits, Floats then, Floats otherwise) { return bits != 0 ? then : otherwise; }
DTYPES_INLINE Floats if_less(Floats a, Floats b, Floats then, Floats otherwise) { return a < b ? then : otherwise; }

// Division is several times slower on subnormals. Raising both sides by 2^24 leaves the quotient as it is.
// Multiplication is slow on them too, so a subnormal is given a leading one, raised by its exponent, and loses the one.
DTYPES_INLINE void raise_quotient(Floats& dividend, Floats& divisor) {
  const Ints bits = Ints(dividend), magnitude = bits & 0x7fffffff, is_subnormal = magnitude < 1 << 23;
  const Floats raised = Floats(Lanes32(magnitude) + Lanes32(is_subnormal & 1 << 23) + (24 << 23)) - Floats(is_subnormal & 25 << 23);
  const Ints is_small = greater(Ints(divisor) & 0x7fffffff, magnitude) < (127 + 64) << 23;
  dividend = is_small ? Floats(Ints(raised) | (bits ^ magnitude)) : dividend;
  divisor = is_small ? divisor * 0x1p24f : divisor;
}

}  // namespace dtypes
