// Division by a multiplication, as a GPU has no instruction for it (Granlund and Montgomery, 1994).
#pragma once

#include "dtypes/lanes.h"

namespace dtypes {

template <class U> struct Divisor {
  U value, inverse;
  int shift;

  // The dividend's top bit must be clear.
  friend DTYPES_INLINE U operator/(U n, const Divisor& d) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(U) == 4) return __umulhi(2 * n, d.inverse) >> d.shift;
    else return __umul64hi(2 * n, d.inverse) >> d.shift;
#else
    return U(static_cast<unsigned __int128>(U(2 * n)) * d.inverse >> width<U>) >> d.shift;
#endif
  }
  friend DTYPES_INLINE U operator%(U n, const Divisor& d) { return n - n / d * d.value; }
};

// Zero counts as one, for the sake of empty arrays.
template <class U> Divisor<U> divisor(U value) {
  if (value <= 1) return {1, U{1} << (width<U> - 1), 0};
  const int shift = 64 - __builtin_clzll(value - 1);
  return {value, U(((static_cast<unsigned __int128>(1) << (width<U> - 1 + shift)) + value - 1) / value), shift};
}

}  // namespace dtypes
