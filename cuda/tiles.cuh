// Scaled formats of dense arrays in one pass. A block of threads takes a tile of whole blocks, and keeps their
// extents and scales in shared memory. A tile that its registers cannot hold takes rounds, and is read twice.
#pragma once

#include "convert.cuh"
#include "measure.cuh"

namespace dtypes {

constexpr uint32_t ROUND_OF_RUNS = THREADS * RUNS, BLOCKS_A_THREAD = 2, TILE_BLOCKS = THREADS * BLOCKS_A_THREAD;

// A stack of matrices, cut into tiles. Widths count runs.
struct Tiling {
  uint64_t count, rows, columns, blocks_down, blocks_across;
  Divisor<uint32_t> tiles_down, tiles_across, width, block_width, rounds;
  uint32_t height;
  uint32_t bands, band_blocks;  // a tile has so many rows of so many blocks, and more than one only if it is whole rows
  uint32_t group;               // so many neighbouring threads always lie in one block
  bool are_columns;             // the blocks, which then lie across a run
};

// Without any tiles if the blocks do not suit.
inline Tiling tile(Blocks b, uint32_t run) {
  const bool are_columns = b.block_columns == 1;
  if (b.block_rows == 1) b.down = b.rows *= b.matrices, b.matrices = 1;
  if (b.block_rows == 1 && b.columns % b.block_columns == 0)  // then all is one row
    b.columns *= b.rows, b.across *= b.rows, b.rows = b.down = 1;
  if (!b.columns || b.columns % run || (are_columns ? b.block_rows == 1 : b.block_columns % run)) return {};

  const uint64_t block_height = lesser(b.block_rows, b.rows), block_width = lesser(b.block_columns, b.columns) / run;
  uint64_t width = 8, band_blocks, bands = 1;
  if (are_columns) {  // with a power of two, a thread's runs all lie in the same columns
    while (2 * width * block_height <= ROUND_OF_RUNS && 2 * width * run <= TILE_BLOCKS) width *= 2;
    band_blocks = width * run;
  } else {
    const uint64_t most = std::clamp<uint64_t>(ROUND_OF_RUNS / (block_height * block_width), 1, TILE_BLOCKS);
    band_blocks = lesser(most, b.across);
    width = band_blocks * block_width;
    if (b.block_rows == 1) bands = most / band_blocks;
  }
  const uint64_t height = bands * block_height;
  const uint64_t down = divide_up(b.down, bands), across = divide_up(b.across, band_blocks);
  const uint64_t count = b.matrices * down * across, rounds = divide_up(height * width, ROUND_OF_RUNS);
  const uint64_t reach = (height - 1) * (b.columns / run) + width * height;
  if (count * rounds > INT32_MAX || reach > INT32_MAX / 2) return {};
  return {count, b.rows, b.columns / run, b.down, b.across,
          divisor<uint32_t>(down), divisor<uint32_t>(across), divisor<uint32_t>(width), divisor<uint32_t>(block_width),
          divisor<uint32_t>(rounds), uint32_t(height), uint32_t(bands), uint32_t(band_blocks),
          uint32_t(lesser<uint64_t>(block_width & -block_width, WARP)), are_columns};
}

// A tile's place, and how much of it lies in the array.
struct Tile {
  uint64_t origin, first_block;
  uint32_t height, width, blocks;
};

DTYPES_INLINE Tile find_tile(const Tiling& t, uint32_t number) {
  const uint32_t across = number % t.tiles_across, down = number / t.tiles_across % t.tiles_down;
  const uint64_t matrix = number / t.tiles_across / t.tiles_down;
  const uint64_t row = uint64_t{down} * t.height, column = uint64_t{across} * t.width.value;
  const uint64_t band = uint64_t{down} * t.bands, block = uint64_t{across} * t.band_blocks;
  const auto within = [](uint64_t left, uint32_t most) { return uint32_t(lesser<uint64_t>(left, most)); };
  return {(matrix * t.rows + row) * t.columns + column, (matrix * t.blocks_down + band) * t.blocks_across + block,
          within(t.rows - row, t.height), within(t.columns - column, t.width.value),
          within(t.blocks_down - band, t.bands) * within(t.blocks_across - block, t.band_blocks)};
}

// `quantize` is `choose` and `use_stored` in one. With stored scales, each round has a block of threads to itself.
enum class Task { scan, choose, use_stored, quantize };

template <int RUN, bool COLUMNS> struct ConvertTiles {
  static constexpr int STEPS = 4, RESIDENT = RUN == 4 ? 4 : 3, VALUES = RUNS * RUN;
  struct Shared {
    BlockScale scales[TILE_BLOCKS];
    uint32_t above[TILE_BLOCKS], below[TILE_BLOCKS];
    Codebook codebook;  // as parameters are slow to look up in
  };
  struct Kept {
    Tile tile;
    uint32_t first_round;
    Places<RUN> places;
    uint32_t slots[RUNS];  // in `Shared`, of each run's first value
    uint32_t v[VALUES];
  };
  Task task;
  Tiling tiling;
  DenseJob job;
  Scales s;

  // Columns are so arranged that a warp's fall in different banks.
  static DTYPES_INLINE uint32_t slot_of(uint32_t block) {
    return COLUMNS ? block % RUN * (TILE_BLOCKS / RUN) + block / RUN : block;
  }

  DTYPES_INLINE void operator()(int step, uint32_t block, uint32_t thread, Shared& shared, Kept& k) const {
    if (step == 0) {
      const bool is_split = task == Task::use_stored;
      k.tile = find_tile(tiling, is_split ? block / tiling.rounds : block);
      k.first_round = is_split ? block % tiling.rounds : 0;
      prepare(thread, shared);
    } else if (step == 1) {
      task == Task::use_stored ? read_scales(thread, shared, k) : measure(thread, shared, k);
    } else if (step == 2) {
      if (task == Task::choose || task == Task::quantize) choose_scales(thread, shared, k.tile);
      if (task == Task::scan && thread == 0) report(job.mailbox, {shared.above[0], shared.below[0]});
    } else if (task == Task::use_stored || task == Task::quantize) {
      convert(thread, shared, k);
    }
  }

  DTYPES_INLINE void prepare(uint32_t thread, Shared& shared) const {
    UNROLL for (uint32_t i = 0; i < TILE_BLOCKS; i += THREADS) shared.above[i + thread] = shared.below[i + thread] = 0;
    if (s.rule.element != Element::codebook) return;
    const Codebook& from = s.codebook;
    Codebook& to = shared.codebook;
    if (thread == 0) to.bits = from.bits, to.is_sorted = from.is_sorted;
    KEEP_ROLLED for (uint32_t i = thread; i < 1u << from.bits; i += THREADS)
      to.values[i] = from.values[i], to.thresholds[i] = from.thresholds[i], to.code_of_rank[i] = from.code_of_rank[i];
  }

  DTYPES_INLINE void load(uint32_t round, uint32_t thread, Kept& k) const {
    const Tiling& t = tiling;
    k.places.origin = k.tile.origin;
    const auto locate = [&](bool is_one_row) {
      UNROLL for (int i = 0; i < RUNS; ++i) {
        const uint32_t number = round * ROUND_OF_RUNS + i * THREADS + thread;
        const uint32_t row = is_one_row ? 0 : number / t.width, column = is_one_row ? number : number % t.width;
        const bool is_inside = (is_one_row || row < k.tile.height) && column < k.tile.width;
        const uint32_t block = (t.bands > 1 ? row * t.band_blocks : 0) + column / t.block_width;
        k.places.offsets[i] = is_inside ? row * uint32_t(t.columns) + column : ABSENT;
        k.slots[i] = COLUMNS ? lesser(thread % t.width, k.tile.width - 1) : lesser(block, k.tile.blocks - 1);
      }
    };
    !COLUMNS && t.height == 1 ? locate(true) : locate(false);
    load_runs(job.x, k.places, k.v);
  }

  // It goes backward, and so leaves the first round in the registers.
  DTYPES_INLINE void measure(uint32_t thread, Shared& shared, Kept& k) const {
    uint32_t round = tiling.rounds.value;
    KEEP_ROLLED do {
      load(--round, thread, k);
      read_as_floats(job.program, k.v);
      reject_non_finite(job.mailbox, k.v, [&](int i) { return k.places.first_of(i / RUN) + i % RUN; });
      const auto raise = [&](bool both_sides) {
        UNROLL for (int i = 0; i < (COLUMNS ? RUN : RUNS); ++i) {
          const Extent e =
              COLUMNS ? extent_of<RUNS>(k.v + i, RUN, both_sides) : extent_of<RUN>(k.v + i * RUN, 1, both_sides);
          const uint32_t slot = COLUMNS ? k.slots[0] + slot_of(i) : k.slots[i], group = COLUMNS ? 1 : tiling.group;
          raise_together(shared.above + slot, e.above, thread, group);
          if (both_sides) raise_together(shared.below + slot, e.below, thread, group);
        }
      };
      s.rule.has_zero_point ? raise(true) : raise(false);
    } while (round);
  }

  DTYPES_INLINE void choose_scales(uint32_t thread, Shared& shared, const Tile& tile) const {
    KEEP_ROLLED for (uint32_t i = thread; i < tile.blocks; i += THREADS) {
      const uint32_t slot = slot_of(i);
      shared.scales[slot] = choose(s, tile.first_block + i, {shared.above[slot], shared.below[slot]}, read_global(s));
    }
  }

  // The scales are asked for ahead of the values, so that there is one wait for both.
  DTYPES_INLINE void read_scales(uint32_t thread, Shared& shared, Kept& k) const {
    uint32_t codes[BLOCKS_A_THREAD] = {}, zero_codes[BLOCKS_A_THREAD] = {};
    const int count = divide_up(subtract_or_zero(k.tile.blocks, thread), THREADS);
    const auto block = [&](int i) { return s.one_scale ? 0 : k.tile.first_block + i * THREADS + thread; };
    if (count) move_items<false>(s.array, block, count, codes);
    if (count && s.rule.has_zero_point) move_items<false>(s.zero_points, block, count, zero_codes);
    const float global = read_global(s);
    load(k.first_round, thread, k);
    KEEP_ROLLED for (int i = 0; i < count; ++i, advance(codes), advance(zero_codes))
      shared.scales[slot_of(i * THREADS + thread)] = scale_of(s, codes[0], zero_codes[0], global);
  }

  DTYPES_INLINE void convert(uint32_t thread, const Shared& shared, Kept& k) const {
    const auto scale = [&](int i) -> const BlockScale& {
      return shared.scales[COLUMNS ? k.slots[0] + slot_of(i % RUN) : k.slots[i / RUN]];
    };
    const auto apply = [&](bool quantizes) {
      if (quantizes) to_elements<COLUMNS ? 1 : RUN>(s.rule, shared.codebook, k.v, scale);
      else from_elements<COLUMNS ? 1 : RUN>(s, shared.codebook, k.v, scale);
    };
    int first_stage = task == Task::quantize ? job.program.scales_at[0] : 0;
    KEEP_ROLLED for (uint32_t round = 1;; ++round, first_stage = 0) {
      finish_runs(job, k.places, first_stage, k.v, apply);
      if (task == Task::use_stored || round == tiling.rounds.value) return;
      load(round, thread, k);
    }
  }
};

}  // namespace dtypes
