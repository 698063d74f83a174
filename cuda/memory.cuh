// Between arrays and a thread's registers. A value sits in the low bits of its lane, with zeros above.
#pragma once

#include "launch.cuh"

namespace dtypes {

// A pointer inside a parameter could lead anywhere, as far as the compiler knows.
template <class T> DTYPES_INLINE T* in_global_memory(char* address) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(address));
#endif
  return reinterpret_cast<T*>(address);
}

// Any layout, one item at a time.

DTYPES_INLINE char* address_of(const Array& a, uint64_t index) {
  char* address = a.data;
  KEEP_ROLLED for (int axis = a.ndim - 1; axis > 0; --axis) {
    const uint64_t outer = index / uint64_t(a.shape[axis]);
    address += int64_t(index - outer * a.shape[axis]) * a.strides[axis];
    index = outer;
  }
  return address + int64_t(index) * a.strides[0];
}

template <class U> DTYPES_INLINE U read_item(const Array& a, char* address) {
  if (a.aligned && a.itemsize == 2) return *in_global_memory<uint16_t>(address);
  if (a.aligned && a.itemsize == 4) return *in_global_memory<uint32_t>(address);
  if (a.aligned && a.itemsize == 8) return *in_global_memory<U>(address);
  U item = *in_global_memory<uint8_t>(address);
  KEEP_ROLLED for (int i = 1; i < a.itemsize; ++i) item |= U(*in_global_memory<uint8_t>(address + i)) << 8 * i;
  return item;
}

template <class U> DTYPES_INLINE void write_item(const Array& a, uint64_t index, U item) {
  char* address = address_of(a, index);
  if (a.aligned && a.itemsize == 2) *in_global_memory<uint16_t>(address) = item;
  else if (a.aligned && a.itemsize == 4) *in_global_memory<uint32_t>(address) = item;
  else if (a.aligned && a.itemsize == 8) *in_global_memory<U>(address) = item;
  else KEEP_ROLLED for (int i = 0; i < a.itemsize; ++i) *in_global_memory<uint8_t>(address + i) = item >> 8 * i;
}

// A thread's share of an array: up to eight values, `step` apart. Of packed codes it takes neighbours,
// since eight fill whole bytes at any width. A row's last octet may be short.
constexpr int OCTET = 8;
struct Octet {
  uint64_t first, first_byte;
  int count, step;
  DTYPES_INLINE uint64_t index(int i) const { return i < count ? first + i * step : first; }
};

// `guide` is the packed array of a job, if it has one.
DTYPES_INLINE uint64_t count_octets(const Array& guide, uint64_t values) {
  if (!guide.packed_bits) return divide_up(values, THREADS * OCTET) * THREADS;
  return values / guide.row_length * divide_up(guide.row_length, OCTET);
}

// Its count is 0 past the end.
DTYPES_INLINE Octet find_octet(const Array& guide, uint64_t values, uint64_t number) {
  if (!guide.packed_bits) {
    const uint64_t first = number / THREADS * THREADS * OCTET + number % THREADS;
    return {first, 0, int(lesser<uint64_t>(divide_up(subtract_or_zero(values, first), THREADS), OCTET)), THREADS};
  }
  const uint64_t length = guide.row_length, row = number / divide_up(length, OCTET);
  const uint64_t in_row = number - row * divide_up(length, OCTET), first = row * length + in_row * OCTET;
  return {first, row * divide_up(length * guide.packed_bits, 8) + in_row * guide.packed_bits,
          first < values ? int(lesser<uint64_t>(length - in_row * OCTET, OCTET)) : 0, 1};
}

// Lanes past a short octet's end get zero, which no stage rejects.
template <class U> DTYPES_INLINE void read_octet(const Array& a, Octet octet, U (&v)[OCTET]) {
  uint64_t pending = 0, byte = octet.first_byte;
  int held = 0;
  UNROLL for (int i = 0; i < OCTET; ++i) {
    v[i] = i < octet.count && !a.packed_bits ? read_item<U>(a, address_of(a, octet.index(i))) : 0;
  }
  UNROLL for (int i = 0; i < OCTET; ++i) {
    if (i >= octet.count || !a.packed_bits) continue;
    KEEP_ROLLED for (; held < a.packed_bits; held += 8)
      pending |= uint64_t(*in_global_memory<uint8_t>(address_of(a, byte++))) << held;
    v[i] = pending & low_bits(a.packed_bits);
    pending = pending >> 1 >> (a.packed_bits - 1), held -= a.packed_bits;  // a shift by 64 is undefined
  }
}

template <class U> DTYPES_INLINE void write_octet(const Array& a, Octet octet, const U (&v)[OCTET]) {
  uint64_t pending = 0, byte = octet.first_byte;
  int held = 0;
  UNROLL for (int i = 0; i < OCTET; ++i) {
    if (i >= octet.count) continue;
    if (!a.packed_bits) {
      write_item(a, octet.index(i), v[i]);
      continue;
    }
    pending |= uint64_t(v[i]) << held, held += a.packed_bits;
    KEEP_ROLLED for (; held >= (i + 1 == octet.count ? 1 : 8); held -= 8, pending >>= 8)
      *in_global_memory<uint8_t>(address_of(a, byte++)) = pending;
  }
}

// Contiguous and aligned memory, a run of neighbouring values at a time.

DTYPES_INLINE int bits_of(const Array& a) { return a.packed_bits ? a.packed_bits : 8 * a.itemsize; }

inline bool is_dense(const Array& a, uint64_t count) {
  const int bits = bits_of(a);
  return a.ndim == 1 && a.strides[0] == a.itemsize && uintptr_t(a.data) % 16 == 0 && a.row_length == count &&
         (bits == 2 || bits == 4 || bits == 6 || bits == 8 || bits == 16 || bits == 32);
}

// RUN values of BITS bits, which move in the widest pieces that their alignment allows.
template <int BITS, int RUN> struct Run {
  static constexpr int BYTES = BITS * RUN / 8, PIECE = BYTES % 16 ? BYTES & -BYTES : 16;
  using Word = std::conditional_t<PIECE == 1, uint8_t, std::conditional_t<PIECE == 2, uint16_t, uint32_t>>;
  static constexpr int WORD = 8 * sizeof(Word), WORDS = BYTES / sizeof(Word);
  static constexpr bool STRADDLES = WORD % BITS != 0;
  struct alignas(PIECE) Words { Word at[WORDS]; };

  static DTYPES_INLINE void load(char* address, uint32_t* v) {
    const Words words = *in_global_memory<Words>(address);
    UNROLL for (int i = 0; i < RUN; ++i) {
      const int word = i * BITS / WORD, shift = i * BITS % WORD;
      v[i] = words.at[word] >> shift;
      if constexpr (STRADDLES)
        if (shift + BITS > WORD) v[i] |= words.at[word + 1] << (WORD - shift);
      v[i] &= low_bits(BITS);
    }
  }

  static DTYPES_INLINE void store(char* address, const uint32_t* v) {
    Words words{};
    UNROLL for (int i = 0; i < RUN; ++i) {
      const int word = i * BITS / WORD, shift = i * BITS % WORD;
      words.at[word] += v[i] << shift;  // a sum, as it compiles to one multiply-add
      if constexpr (STRADDLES)
        if (shift + BITS > WORD) words.at[word + 1] += v[i] >> (WORD - shift);
    }
    *in_global_memory<Words>(address) = words;
  }
};

// Loads or stores N values as runs that start at `first` and lie STEP values apart. BITS is the
// widest that the array can be.
template <bool STORES, int N, int RUN, int STEP, int BITS = 32>
DTYPES_INLINE void move_runs(const Array& a, uint64_t first, uint32_t* v) {
  if constexpr (BITS > 2) {
    if (bits_of(a) != BITS) return move_runs<STORES, N, RUN, STEP, (BITS > 8 ? BITS / 2 : BITS - 2)>(a, first, v);
  }
  char* address = a.data + first / RUN * Run<BITS, RUN>::BYTES;
  UNROLL for (int i = 0; i < N; i += RUN, address += STEP / 8 * BITS) {
    if constexpr (STORES) Run<BITS, RUN>::store(address, v + i);
    else Run<BITS, RUN>::load(address, v + i);
  }
}

}  // namespace dtypes
