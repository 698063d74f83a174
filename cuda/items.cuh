// Between arrays of any layout and a thread's registers, an item at a time.
// A value sits in the low bits of its lane, with zeros above.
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

// `index(i)` is the C-order index of v[i].

template <int N, class Index> DTYPES_INLINE void find_items(const Array& a, Index index, char* (&addresses)[N]) {
  uint64_t rest[N];
  UNROLL for (int i = 0; i < N; ++i) addresses[i] = a.data, rest[i] = index(i);
  KEEP_ROLLED for (int axis = a.ndim - 1; axis > 0; --axis) {
    UNROLL for (int i = 0; i < N; ++i) {
      addresses[i] += int64_t(rest[i] % a.shape[axis]) * a.strides[axis];
      rest[i] = rest[i] / a.shape[axis];
    }
  }
  UNROLL for (int i = 0; i < N; ++i) addresses[i] += int64_t(rest[i]) * a.strides[0];
}

// Loads or stores the first `count` of v.
template <bool STORES, class U, int N, class Index>
DTYPES_INLINE void move_items(const Array& a, Index index, int count, U (&v)[N]) {
  char* addresses[N];
  find_items(a, index, addresses);
  const auto move_as = [&](auto item) {
    UNROLL for (int i = 0; i < N; ++i) {
      if (i >= count) continue;
      if constexpr (STORES) *in_global_memory<decltype(item)>(addresses[i]) = v[i];
      else v[i] = *in_global_memory<decltype(item)>(addresses[i]);
    }
  };
  if (a.itemsize == 1) return move_as(uint8_t{});
  if (a.aligned) return a.itemsize == 2 ? move_as(uint16_t{}) : a.itemsize == 4 ? move_as(uint32_t{}) : move_as(U{});
  KEEP_ROLLED for (int byte = 0; byte < a.itemsize; ++byte) {
    UNROLL for (int i = 0; i < N; ++i) {
      if (i >= count) continue;
      uint8_t& memory = *in_global_memory<uint8_t>(addresses[i] + byte);
      if constexpr (STORES) memory = v[i] >> 8 * byte;
      else v[i] = (byte ? v[i] : 0) | U(memory) << 8 * byte;
    }
  }
}

DTYPES_INLINE uint32_t read_item(const Array& a, uint64_t index) {
  uint32_t item[1] = {};
  move_items<false>(a, [&](int) { return index; }, 1, item);
  return item[0];
}

DTYPES_INLINE void write_item(const Array& a, uint64_t index, uint32_t value) {
  uint32_t item[] = {value};
  move_items<true>(a, [&](int) { return index; }, 1, item);
}

// A thread's share of an array: up to eight values, `step` apart. Of packed codes it takes neighbours,
// since eight fill whole bytes at any width. A row's last octet may be short.
constexpr int OCTET = 8;
struct Octet {
  uint64_t first, first_byte;
  int count, step;
  DTYPES_INLINE uint64_t index(int i) const { return first + i * step; }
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

DTYPES_INLINE uint8_t& byte_at(const Array& a, uint64_t index) {
  char* address[1];
  find_items(a, [&](int) { return index; }, address);
  return *in_global_memory<uint8_t>(address[0]);
}

// Lanes past a short octet's end get zero, which no stage rejects.
template <class U> DTYPES_INLINE void read_octet(const Array& a, Octet octet, U (&v)[OCTET]) {
  UNROLL for (int i = 0; i < OCTET; ++i) v[i] = 0;
  if (!a.packed_bits) return move_items<false>(a, [&](int i) { return octet.index(i); }, octet.count, v);
  uint64_t pending = 0, byte = octet.first_byte;
  int held = 0;
  UNROLL for (int i = 0; i < OCTET; ++i) {
    if (i >= octet.count) continue;
    KEEP_ROLLED for (; held < a.packed_bits; held += 8) pending |= uint64_t(byte_at(a, byte++)) << held;
    v[i] = pending & low_bits(a.packed_bits);
    pending = pending >> 1 >> (a.packed_bits - 1), held -= a.packed_bits;  // a shift by 64 is undefined
  }
}

template <class U> DTYPES_INLINE void write_octet(const Array& a, Octet octet, U (&v)[OCTET]) {
  if (!a.packed_bits) return move_items<true>(a, [&](int i) { return octet.index(i); }, octet.count, v);
  uint64_t pending = 0, byte = octet.first_byte;
  int held = 0;
  UNROLL for (int i = 0; i < OCTET; ++i) {
    if (i >= octet.count) continue;
    pending |= uint64_t(v[i]) << held, held += a.packed_bits;
    KEEP_ROLLED for (; held >= (i + 1 == octet.count ? 1 : 8); held -= 8, pending >>= 8) byte_at(a, byte++) = pending;
  }
}

}  // namespace dtypes
