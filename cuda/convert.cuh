// The bodies that load values, run a program over them and store them.
#pragma once

#include "runs.cuh"

namespace dtypes {

// Runs the stages from `first_stage` on over a thread's runs, and stores them.
template <int RUN, class Scale>
DTYPES_INLINE bool finish_runs(const DenseJob& job, const Places<RUN>& places, int first_stage,
                               uint32_t (&v)[RUNS * RUN], Scale scale) {
  const Program& p = job.program;
  const auto random = [&] {
    return [&, here = places.here()](uint32_t i) {
      return random_bits(p.key, (p.offset + here.first_of(i / RUN)) & ~uint64_t{1}, i % RUN);
    };
  };
  const bool rejected = run_program<true>(p, first_stage, p.count, v, random, scale);
  store_runs(job.out, places.here(), v);
  return rejected;
}

// For dense arrays. A warp's runs lie side by side.
template <int RUN> struct ConvertDense {
  static constexpr int RESIDENT = RUN == 4 ? 4 : 3;
  uint64_t runs;
  DenseJob job;

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    Places<RUN> places{block * THREADS * RUNS};
    const uint32_t left = lesser<uint64_t>(runs - places.origin, THREADS * RUNS);
    UNROLL for (int i = 0; i < RUNS; ++i)
      places.offsets[i] = i * THREADS + thread < left ? i * THREADS + thread : ABSENT;
    uint32_t v[RUNS * RUN];
    load_runs(job.x, places, v);
    // Any index serves as the sign of a rejection. Only a search, which writes nothing, needs the first.
    if (finish_runs(job, places, 0, v, [](bool) {})) reject(job.mailbox, 0);
  }
};

// A `Scaler` has `apply(v, octet, quantizes)`.
struct Unscaled {
  template <class V> DTYPES_INLINE void apply(V&, Octet, bool) const {}
};

DTYPES_INLINE const Array& guide_of(const ConversionJob& job) { return job.x.packed_bits ? job.x : job.out; }

// For any layout, width and count.
template <class U, class Scaler> struct ConvertAny {
  static constexpr int RESIDENT = sizeof(U) == 4 ? 3 : 2;
  ConversionJob job;
  Scaler scaler;
  uint64_t first_octet;

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    const Program& p = job.program;
    const Octet mine = find_octet(guide_of(job), job.count, first_octet + block * THREADS + thread);
    if (!mine.count) return;
    const auto random = [&] {
      return [&, offset = only_here(p.offset)](int i) { return random_bits(p.key, offset + mine.index(i)); };
    };

    U v[OCTET];
    read_octet(job.x, mine, v);
    const auto scale = [&](bool quantizes) { scaler.apply(v, mine, quantizes); };
    uint32_t rejected = run_program<true>(p, 0, p.count, v, random, scale);
    for (int i = 0; rejected; rejected >>= 1, ++i)
      if (rejected & 1) reject(job.mailbox, mine.index(i));
    if (job.out.data) write_octet(job.out, mine, v);
  }
};

template <class U, class Scaler>
cudaError_t convert_any(const ConversionJob& job, const Scaler& scaler, uint64_t first_value, cudaStream_t stream) {
  const uint64_t first = first_value / OCTET;
  return launch(ConvertAny<U, Scaler>{job, scaler, first}, count_octets(guide_of(job), job.count) - first, stream);
}

inline bool is_dense(const ConversionJob& job) {
  // Two neighbours share their random bits, and must not fall to different threads.
  for (int i = 0; i < job.program.count; ++i)
    if (job.program.stages[i].action == ROUND_RANDOMLY && job.program.offset % 2) return false;
  return job.out.data && is_dense(job.x, job.count) && is_dense(job.out, job.count) && !needs_wide_lanes(job);
}

}  // namespace dtypes
