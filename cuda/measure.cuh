// Finds the extent of each block of any shape and layout, with a team of threads to a block.
#pragma once

#include "scales.cuh"

namespace dtypes {

DTYPES_INLINE uint64_t count_blocks(const Blocks& b) { return b.matrices * b.down * b.across; }

DTYPES_INLINE Extent widest(Extent a, Extent b) { return {greater(a.above, b.above), greater(a.below, b.below)}; }

// Of N values, any number `apart`. Without a zero point, `above` stands for both sides.
template <int N, class U> DTYPES_INLINE Extent extent_of(const U* v, int apart, bool both_sides) {
  uint32_t highest = 0, doubled = 0;  // as unsigned, the negative values are the highest
  int32_t above = 0;
  UNROLL for (int i = 0; i < N; ++i) {
    const uint32_t bits = v[i * apart];
    highest = greater(highest, bits), above = greater(above, int32_t(bits)), doubled = greater(doubled, 2 * bits);
  }
  return both_sides ? Extent{uint32_t(above), subtract_or_zero(highest, 1u << 31)} : Extent{doubled / 2, 0};
}

DTYPES_INLINE void report(Mailbox* mailbox, Extent extent) {
  raise_to(&mailbox->findings.extent.above, extent.above);
  raise_to(&mailbox->findings.extent.below, extent.below);
}

// `index(i)` is the C-order index of v[i].
template <class U, int N, class Index>
DTYPES_INLINE void reject_non_finite(Mailbox* mailbox, const U (&v)[N], Index index) {
  if (!mailbox || sum_of_magnitudes(v) < INFINITY) return;
  uint64_t first = UINT64_MAX;
  UNROLL for (int i = 0; i < N; ++i)
    if ((v[i] & INT32_MAX) >= FLOAT_INFINITY) first = lesser<uint64_t>(first, index(i));
  reject(mailbox, first);
}

struct Measure {
  static constexpr int STEPS = 2, RESIDENT = 2, VALUES = 4;
  using Shared = Extent[THREADS];
  struct Kept {};
  ConversionJob job;  // whose program gives float32
  Scales s;           // without data, the extents go to the mailbox
  uint32_t team_size;

  // Neighbouring threads read neighbouring values: those of one block, or of several if they are columns.
  DTYPES_INLINE uint32_t teams() const { return THREADS / team_size; }
  DTYPES_INLINE uint32_t spacing() const { return s.blocks.block_columns == 1 ? teams() : 1; }
  DTYPES_INLINE uint32_t member(uint32_t thread) const { return thread / spacing() % team_size; }
  DTYPES_INLINE uint64_t number(uint64_t block, uint32_t thread) const {
    return block * teams() + (s.blocks.block_columns == 1 ? thread % teams() : thread / team_size);
  }

  DTYPES_INLINE void operator()(int step, uint64_t block, uint32_t thread, Shared& partials, Kept&) const {
    if (step == 0) partials[thread] = measure(block, thread);
    else combine(block, thread, partials);
  }

  DTYPES_INLINE Extent measure(uint64_t block, uint32_t thread) const {
    const Blocks& b = s.blocks;
    const uint64_t mine = number(block, thread), band = mine / b.across;
    if (mine >= count_blocks(b)) return {};
    const uint64_t row = band % b.down * b.block_rows, column = mine % b.across * b.block_columns;
    const uint64_t origin = (band / b.down * b.rows + row) * b.columns + column;
    const uint64_t height = lesser(b.block_rows, b.rows - row), width = lesser(b.block_columns, b.columns - column);

    Extent extent{};
    KEEP_ROLLED for (uint64_t start = member(thread); start < height * width; start += team_size * VALUES) {
      // Past the block's end a thread reads its first value again, which changes no maximum.
      uint64_t indices[VALUES], v[VALUES] = {};
      UNROLL for (int i = 0; i < VALUES; ++i) {
        const uint64_t k = start + i * team_size < height * width ? start + i * team_size : start;
        indices[i] = origin + (height == 1 ? k : width == 1 ? k * b.columns : k / width * b.columns + k % width);
      }
      const auto index = [&](int i) { return indices[i]; };
      move_items<false>(job.x, index, VALUES, v);
      read_as_floats(job.program, v);
      extent = widest(extent, extent_of<VALUES>(v, 1, s.rule.has_zero_point));
      reject_non_finite(job.mailbox, v, index);
    }
    return extent;
  }

  DTYPES_INLINE void combine(uint64_t block, uint32_t thread, const Extent* partials) const {
    if (member(thread) != 0 || number(block, thread) >= count_blocks(s.blocks)) return;
    Extent extent{};
    for (uint32_t i = 0; i < team_size; ++i) extent = widest(extent, partials[thread + i * spacing()]);
    if (s.array.data) choose(s, number(block, thread), extent, read_global(s));
    else report(job.mailbox, extent);
  }
};

inline cudaError_t measure(const ConversionJob& job, const Scales& s, cudaStream_t stream) {
  const Blocks& b = s.blocks;
  // A thread takes 32 values or more. Columns go a warp's width at a time.
  const uint32_t most = b.block_columns == 1 ? THREADS / 32 : THREADS;
  uint32_t team_size = 1;
  while (team_size < most && 2 * team_size * 32 <= b.block_rows * b.block_columns) team_size *= 2;
  return launch(Measure{job, s, team_size}, count_blocks(b) * team_size, stream);
}

}  // namespace dtypes
