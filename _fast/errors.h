// How far an approximation is from the values, as sums over them.
#pragma once

#include <cmath>

#include "dtypes/lanes.h"

namespace dtypes {

struct Errors {
  double signal, noise, max_error;
  uint64_t clipped, flushed;
};

// Of one value x and its approximation y. x is clipped outside `low` to `high`.
DTYPES_INLINE Errors errors_of(double x, double y, double low, double high) {
  const bool finite = fabs(x) < INFINITY, same = (x == y) | ((x != x) & (y != y));
  const double difference = fabs(x - y), error = same ? 0 : difference == difference ? difference : INFINITY;
  const bool clipped = finite & ((x < low) | (x > high)), flushed = finite & (x != 0) & (y == 0);
  return {finite ? x * x : 0, error * error, error, clipped, flushed};
}

DTYPES_INLINE void add_errors(Errors& total, const Errors& part) {
  total.signal += part.signal, total.noise += part.noise;
  total.max_error = greater(total.max_error, part.max_error);
  total.clipped += part.clipped, total.flushed += part.flushed;
}

}  // namespace dtypes
