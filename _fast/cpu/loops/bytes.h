// The intrinsics of the loops that narrow four vectors into bytes, or widen bytes.
//
// x86 packs and unpacks within each 16 bytes, so those results need `in_order` after, or `out_of_order` before.
#pragma once

#include "cpu/loops/simd.h"

namespace dtypes {

constexpr int PARTS = VECTOR_BYTES / 16;
template <int ways> constexpr int from_parts(int i) { return i % PARTS * ways + i / PARTS; }
template <int ways> constexpr int into_parts(int i) { return i % ways * PARTS + i / ways; }

// Of four vectors that were packed.
DTYPES_INLINE Lanes8 in_order(Lanes8 v) { return Lanes8(shuffle<from_parts<4>>(Lanes32(v), Lanes32(v))); }

// Before it is unpacked into items of 2 or 4 bytes.
DTYPES_INLINE Lanes8 out_of_order(Lanes8 v, int size) {
  if (size == 2) return Lanes8(shuffle<into_parts<2>>(Lanes64(v), Lanes64(v)));
  return Lanes8(shuffle<into_parts<4>>(Lanes32(v), Lanes32(v)));
}

#ifdef X86
DTYPES_INLINE Shorts packed(Lanes32 a, Lanes32 b) { return Shorts(X86(packs_epi32)(Native(a), Native(b))); }
DTYPES_INLINE Lanes8 packed_signed(Shorts a, Shorts b) { return Lanes8(X86(packs_epi16)(Native(a), Native(b))); }
DTYPES_INLINE Lanes8 packed_unsigned(Shorts a, Shorts b) { return Lanes8(X86(packus_epi16)(Native(a), Native(b))); }

// Of each lane, its signed low half plus its high half / 2^shift, which must be whole.
DTYPES_INLINE Shorts halves_added(Floats a, Floats b, int shift) {
  const Native factors = Native(all<Lanes32>(1 << 16 | 1 << shift));
  const Shorts sums = packed(Lanes32(X86(madd_epi16)(Native(a), factors)), Lanes32(X86(madd_epi16)(Native(b), factors)));
  return Shorts(X86(mulhi_epi16)(Native(sums), Native(all<Shorts>(65536 >> shift))));
}

// Out of order, like the packs. Each byte's top bit is its lane's sign.
DTYPES_INLINE Lanes8 top_bits(Lanes32 a, Lanes32 b, Lanes32 c, Lanes32 d) { return packed_signed(packed(a, b), packed(c, d)); }

// In a table of 16 bytes, repeated. An index of 128 or more gives zero.
DTYPES_INLINE Lanes8 look_up_16(Lanes8 table, Lanes8 index) { return Lanes8(X86(shuffle_epi8)(Native(table), Native(index))); }
// Zero for an index of 16 or more.
DTYPES_INLINE Lanes8 look_up_first_16(Lanes8 table, Lanes8 index) {
  return look_up_16(table, Lanes8(X86(adds_epu8)(Native(index), Native(all<Lanes8>(112)))));
}

template <class V> DTYPES_INLINE Split<V> unpacked(V low, V high) {
  const Native a = Native(low), b = Native(high);
  if constexpr (width<V> == 8) return {V(X86(unpacklo_epi8)(a, b)), V(X86(unpackhi_epi8)(a, b))};
  else return {V(X86(unpacklo_epi16)(a, b)), V(X86(unpackhi_epi16)(a, b))};
}

DTYPES_INLINE bool any_greater(Ints v, Ints limit) {
#ifdef __AVX512BW__
  return _mm512_cmpgt_epi32_mask(Native(v), Native(limit));
#else
  return X86(movemask_epi8)(Native(v > limit));
#endif
}

DTYPES_INLINE Lanes32 without_sign(Lanes32 v) { return v & 0x7fffffff; }

// Of four vectors of float32, given their `top_bits` too. For a limit of the largest float, or Inf.
DTYPES_INLINE bool may_exceed(const Lanes32* magnitudes, Lanes8, Ints limit) {
  return any_greater(Ints(greater(greater(magnitudes[0], magnitudes[1]), greater(magnitudes[2], magnitudes[3]))), limit);
}
#else
DTYPES_INLINE Shorts packed(Lanes32 a, Lanes32 b) { return vqmovn_high_s32(vqmovn_s32(Ints(a)), Ints(b)); }
DTYPES_INLINE Lanes8 packed_unsigned(Shorts a, Shorts b) { return vqmovun_high_s16(vqmovun_s16(a), b); }

DTYPES_INLINE Shorts halves_added(Floats a, Floats b, int shift) {
  const Shorts shifts = Shorts(all<Lanes32>(uint32_t(-shift) << 16));
  return Shorts(vpaddq_u16(vshlq_u16(Lanes16(a), shifts), vshlq_u16(Lanes16(b), shifts)));
}

DTYPES_INLINE Lanes8 top_bits(Lanes32 a, Lanes32 b, Lanes32 c, Lanes32 d) {
  return shuffle<odd_lane>(Lanes8(halves_of(a, b).whole), Lanes8(halves_of(c, d).whole));
}

DTYPES_INLINE Lanes8 look_up_16(Lanes8 table, Lanes8 index) { return vqtbl1q_u8(table, index); }
DTYPES_INLINE Lanes8 look_up_first_16(Lanes8 table, Lanes8 index) { return vqtbl1q_u8(table, index); }

template <class V> DTYPES_INLINE Split<V> unpacked(V low, V high) {
  if constexpr (width<V> == 8) return {vzip1q_u8(low, high), vzip2q_u8(low, high)};
  else return {vzip1q_u16(low, high), vzip2q_u16(low, high)};
}

DTYPES_INLINE bool any_greater(Ints v, Ints limit) { return vmaxvq_s32(v) > limit[0]; }
DTYPES_INLINE Lanes32 without_sign(Lanes32 v) { return Lanes32(vabsq_f32(Floats(v))); }
DTYPES_INLINE bool may_exceed(const Lanes32*, Lanes8 tops, Ints) { return vmaxvq_u8(tops + tops) == 0xfe; }
#endif

// Four vectors as items of `size` bytes, which hold them as unsigned numbers.
DTYPES_INLINE void store_narrowed(char* to, const Lanes32* v, int size) {
  if (size == 1) return store(to, in_order(packed_unsigned(packed(v[0], v[1]), packed(v[2], v[3]))));
  for (int i = 0; i < size; ++i) {
    if (size == 4) { store(to + i * VECTOR_BYTES, v[i]); continue; }
#ifdef X86
    const Lanes64 pair = Lanes64(X86(packus_epi32)(Native(v[2 * i]), Native(v[2 * i + 1])));
    store(to + i * VECTOR_BYTES, shuffle<from_parts<2>>(pair, pair));
#else
    store(to + i * VECTOR_BYTES, halves_of(v[2 * i], v[2 * i + 1]).fraction);
#endif
  }
}

// For a product that is exact, so that fusing it changes nothing.
DTYPES_INLINE Floats exact_product_plus(Floats a, Floats b, Floats c) {
#ifdef __FMA__
  return X86(fmadd_ps)(a, b, c);
#elif defined(X86)
  return a * b + c;
#else
  return vfmaq_f32(c, a, b);
#endif
}

DTYPES_INLINE Lanes8 repeat_16(const uint8_t* from) {
#if defined(__AVX512BW__)
  return Lanes8(_mm512_broadcast_i32x4(load<__m128i>(from)));
#elif defined(__AVX2__)
  return Lanes8(_mm256_broadcastsi128_si256(load<__m128i>(from)));
#else
  return load<Lanes8>(from);
#endif
}

DTYPES_INLINE Lanes8 high_nibbles(Lanes8 v) { return Lanes8(Lanes16(v) >> 4) & 15; }
DTYPES_INLINE Lanes8 if_top_bit(Lanes8 v, Lanes8 then, Lanes8 otherwise) { return Vector<int8_t>(v) < 0 ? then : otherwise; }
DTYPES_INLINE Ints if_equal(Ints a, Ints b, Ints then, Ints otherwise) { return a == b ? then : otherwise; }
DTYPES_INLINE Lanes8 with_top_bit(Lanes8 low_seven, Lanes8 top) {
#ifdef X86
  return low_seven | (top & 128);
#else
  return vbslq_u8(all<Lanes8>(128), top, low_seven);
#endif
}
DTYPES_INLINE Lanes8 unless_zero(Lanes8 v, Lanes8 then) { return v == 0 ? v : then; }

}  // namespace dtypes
