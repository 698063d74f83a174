// Sums an approximation's errors. The grid and the order of the sums are fixed, so each run gives the same.
#pragma once

#include "scales.cuh"

namespace dtypes {

struct Compare {
  static constexpr int STEPS = 2, RESIDENT = 2;
  using Shared = Errors[THREADS];
  struct Kept {};
  ComparisonJob job;

  DTYPES_INLINE void operator()(int step, uint64_t block, uint32_t thread, Shared& partials, Kept&) const {
    if (step == 0) partials[thread] = sum(block, thread);
    else if (thread == 0) combine(block, partials);
  }

  DTYPES_INLINE Errors sum(uint64_t block, uint32_t thread) const {
    const ConversionJob& other = job.approximation;
    Errors errors{};
    for (uint64_t number = block * THREADS + thread;; number += REPORT_PARTS * THREADS) {
      const Octet mine = find_octet(other.x, other.count, number);
      if (!mine.count) return errors;
      uint64_t x[OCTET], y[OCTET] = {};
      KEEP_ROLLED for (int side = 0; side < 2; ++side) {  // so that there is one copy of the stages' code
        const ConversionJob& reader = side ? other : job.x;
        UNROLL for (int i = 0; i < OCTET; ++i) x[i] = y[i];
        read_octet(reader.x, mine, y);
        read_as_floats(reader.program, y);
      }

      KEEP_ROLLED for (int i = 0; i < mine.count; ++i, advance(x), advance(y))
        add_errors(errors, compare(reinterpret<double>(x[0]), y[0], mine.index(i)));
    }
  }

  // y is a float64, or what `from_elements` takes.
  DTYPES_INLINE Errors compare(double x, uint64_t y, uint64_t index) const {
    const Scales& s = job.scales;
    if (!s.array.data) return errors_of(x, reinterpret<double>(y), job.low, job.high);
    const BlockScale scale = scale_at(s, index);
    uint32_t value[] = {uint32_t(y)};
    from_elements<1>(s, s.codebook, value, [&](int) { return scale; });
    const auto end = [&](double element) { return (element - scale.zero) * scale.multiplier; };
    return errors_of<double>(x, as_float(value[0]), end(job.low), end(job.high));
  }

  DTYPES_INLINE void combine(uint64_t block, const Errors* partials) const {
    Errors errors{};
    KEEP_ROLLED for (int i = 0; i < THREADS; ++i) add_errors(errors, partials[i]);
    job.x.mailbox->parts[block] = errors;
  }
};

}  // namespace dtypes
