// Between contiguous, aligned arrays and a thread's registers, a run of neighbouring values at a time.
#pragma once

#include "items.cuh"
#include "stages.cuh"

namespace dtypes {

constexpr int RUNS = 4;  // that a thread holds at once

// All that such an array needs, as small parameters make a launch quicker.
struct Dense {
  char* data;
  int bits;
  bool is_bfloat16 = false;  // and goes to or from float32 as it moves, in place of a stage
  explicit Dense(const Array& a) : data(a.data), bits(a.packed_bits ? a.packed_bits : 8 * a.itemsize) {}
};

inline bool is_dense(const Array& a, uint64_t count) {
  const int bits = Dense(a).bits;
  return a.ndim == 1 && a.strides[0] == a.itemsize && uintptr_t(a.data) % 16 == 0 && a.row_length == count &&
         (bits == 2 || bits == 4 || bits == 6 || bits == 8 || bits == 16 || bits == 32);
}

// The values in a run, which take 16 bytes of the wider array.
inline int run_of(const ConversionJob& job) { return Dense(job.x).bits == 32 || Dense(job.out).bits == 32 ? 4 : 8; }

// Where a thread's runs lie, counted in runs.
constexpr uint32_t ABSENT = UINT32_MAX;
template <int RUN> struct Places {
  uint64_t origin;
  uint32_t offsets[RUNS];  // or ABSENT

  DTYPES_INLINE Places here() const {
    Places copy = *this;
    UNROLL for (uint32_t& offset : copy.offsets) offset = only_here(offset);
    return copy;
  }

  DTYPES_INLINE uint64_t first_of(int run) const {
    uint32_t offset = offsets[0];
    UNROLL for (int i = 1; i < RUNS; ++i) offset = run == i ? offsets[i] : offset;  // registers cannot be indexed
    return (origin + offset) * RUN;
  }
};

// RUN values of BITS bits, which move in the widest pieces that their alignment allows.
template <int BITS, int RUN> struct Run {
  static constexpr int BYTES = BITS * RUN / 8, PIECE = BYTES % 16 ? BYTES & -BYTES : 16;
  using Word = std::conditional_t<PIECE == 1, uint8_t, std::conditional_t<PIECE == 2, uint16_t, uint32_t>>;
  static constexpr int WORD = 8 * sizeof(Word), WORDS = BYTES / sizeof(Word);
  static constexpr bool STRADDLES = WORD % BITS != 0;
  struct alignas(PIECE) Words { Word at[WORDS]; };

  static DTYPES_INLINE void unpack(const Words& words, uint32_t* v) {
    UNROLL for (int i = 0; i < RUN; ++i) {
      const int word = i * BITS / WORD, shift = i * BITS % WORD;
      v[i] = words.at[word] >> shift;
      if constexpr (STRADDLES)
        if (shift + BITS > WORD) v[i] |= words.at[word + 1] << (WORD - shift);
      v[i] &= low_bits(BITS);
    }
  }

  static DTYPES_INLINE Words pack(const uint32_t* v) {
    Words words{};
    UNROLL for (int i = 0; i < RUN; ++i) {
      const int word = i * BITS / WORD, shift = i * BITS % WORD;
      words.at[word] += v[i] << shift;  // a sum, as it compiles to one multiply-add
      if constexpr (STRADDLES)
        if (shift + BITS > WORD) words.at[word + 1] += v[i] >> (WORD - shift);
    }
    return words;
  }
};

// An absent run is loaded as zeros, which no stage rejects.
template <bool STORES, int BITS, int RUN>
DTYPES_INLINE void move_runs_of(Dense a, const Places<RUN>& places, uint32_t (&v)[RUNS * RUN]) {
  using Form = Run<BITS, RUN>;
  auto* memory = in_global_memory<typename Form::Words>(a.data) + places.origin;
  typename Form::Words words[RUNS] = {};
  UNROLL for (int i = 0; i < RUNS; ++i) {
    if constexpr (STORES) words[i] = Form::pack(v + i * RUN);
    if (places.offsets[i] == ABSENT) continue;
    if constexpr (STORES) memory[places.offsets[i]] = words[i];
    else words[i] = memory[places.offsets[i]];
  }
  if constexpr (!STORES) UNROLL for (int i = 0; i < RUNS; ++i) Form::unpack(words[i], v + i * RUN);
}

// BITS is the widest that the array can be.
template <bool STORES, int RUN, int BITS = 128 / RUN>
DTYPES_INLINE void move_runs(Dense a, const Places<RUN>& places, uint32_t (&v)[RUNS * RUN]) {
  if constexpr (BITS > 2) {
    if (a.bits != BITS) return move_runs<STORES, RUN, (BITS > 8 ? BITS / 2 : BITS - 2)>(a, places, v);
  }
  move_runs_of<STORES, BITS>(a, places, v);
}

template <int RUN> DTYPES_INLINE void load_runs(Dense x, const Places<RUN>& places, uint32_t (&v)[RUNS * RUN]) {
  if (!x.is_bfloat16) return move_runs<false>(x, places, v);
  move_runs_of<false, 16>(x, places, v);
  UNROLL for (uint32_t& value : v) value <<= 16;
}

template <int RUN> DTYPES_INLINE void store_runs(Dense out, const Places<RUN>& places, uint32_t (&v)[RUNS * RUN]) {
  if (!out.is_bfloat16) return move_runs<true>(out, places, v);
  round_to_bfloat16(v);
  move_runs_of<true, 16>(out, places, v);
}

// A job whose arrays are dense.
struct DenseJob {
  Dense x, out;
  Mailbox* mailbox;
  Program program;

  explicit DenseJob(const ConversionJob& job) : x(job.x), out(job.out), mailbox(job.mailbox), program(job.program) {
    Program& p = program;
    const Stage* last = p.count && p.scales_at[1] < p.count ? &p.stages[p.count - 1] : nullptr;
    out.is_bfloat16 = last && last->shortcut == TO_BFLOAT16 && keeps_nan(last->rule);
    p.count -= out.is_bfloat16;
    x.is_bfloat16 = p.count && x.bits == 16 && p.stages[0].action == SHIFT_LEFT && p.stages[0].decoder.shift == 16;
    if (!x.is_bfloat16) return;
    std::copy_n(job.program.stages + 1, --p.count, p.stages);
    for (int& stage : p.scales_at) stage -= stage > 0;
  }
};

}  // namespace dtypes
