// The bodies of the conversion kernels, and the choice between them.

#include "memory.cuh"
#include "stages.cuh"

namespace dtypes {

// For whole tiles of dense arrays. A run is 16 bytes of the wider array, and a warp's runs lie side by side.
template <int RUN> struct ConvertDense {
  static constexpr int VALUES = 16, STEP = THREADS * RUN, TILE = THREADS * VALUES;
  ConversionJob job;

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    const uint64_t first = block * TILE + thread * RUN;
    uint32_t v[VALUES];
    move_runs<false, RUN, STEP, 128 / RUN>(job.x, first, v);
    const auto random = [&](int i) {
      return random_bits(job.program.key, (job.program.offset + first) & ~uint64_t{1}, i / RUN * STEP + i % RUN);
    };
    // Any index serves as the sign of a rejection. Only a search, which writes nothing, needs the first.
    if (run_program(job.program, v, random)) lower(&job.mailbox->first_rejected, first);
    move_runs<true, RUN, STEP, 128 / RUN>(job.out, first, v);
  }
};

// For any layout, width and count. A thread takes an octet of packed codes, or else eight values a
// block's width apart.
template <class U> struct ConvertAny {
  ConversionJob job;
  uint64_t start;

  DTYPES_INLINE const Array& packed() const { return job.x.packed_bits ? job.x : job.out; }

  DTYPES_INLINE void operator()(uint64_t block, uint32_t thread) const {
    Octet mine = {start + block * THREADS * OCTET + thread, 0, OCTET};
    const int step = packed().packed_bits ? 1 : THREADS;
    if (step == 1) mine = find_octet(packed(), start / OCTET + block * THREADS + thread);
    if (mine.first >= job.count) return;
    if (step != 1) mine.count = lesser<uint64_t>(divide_up(job.count - mine.first, THREADS), OCTET);
    const auto index = [&](int i) { return mine.first + i * step; };

    U v[OCTET] = {};  // no stage rejects a zero
    if (job.x.packed_bits) unpack_octet(job.x, mine, v);
    else map<U>(v, [&](U zero, int i) { return i < mine.count ? read_item<U>(job.x, index(i)) : zero; });

    const auto random = [&](int i) { return random_bits(job.program.key, job.program.offset + index(i)); };
    for (uint32_t rejected = run_program(job.program, v, random), i = 0; rejected; rejected >>= 1, ++i)
      if (rejected & 1) lower(&job.mailbox->first_rejected, index(i));

    if (!job.out.data) return;
    if (job.out.packed_bits) return pack_octet(job.out, mine, v);
    UNROLL for (int i = 0; i < OCTET; ++i)
      if (i < mine.count) write_item(job.out, index(i), v[i]);
  }
};

cudaError_t launch_conversion(ConversionJob& job, cudaStream_t stream) {
  Program& program = job.program;
  bool wide = job.x.itemsize == 8 || job.x.packed_bits > 32, splits_random_pairs = false;
  for (int i = 0; i < program.count; ++i) {
    program.instructions[i] = instruction_for(program.stages[i]);
    wide |= is_wide(program.stages[i]);
    splits_random_pairs |= program.stages[i].action == ROUND_RANDOMLY && program.offset % 2;
  }

  uint64_t done = 0;
  if (job.out.data && is_dense(job.x, job.count) && is_dense(job.out, job.count) && !wide && !splits_random_pairs) {
    done = job.count - job.count % ConvertDense<4>::TILE;
    const uint64_t threads = done / ConvertDense<4>::VALUES;
    const bool has_32_bits = bits_of(job.x) == 32 || bits_of(job.out) == 32;
    if (const cudaError_t status = has_32_bits ? launch(ConvertDense<4>{job}, threads, stream)
                                               : launch(ConvertDense<8>{job}, threads, stream))
      return status;
  }

  const Array& packed = job.x.packed_bits ? job.x : job.out;
  const uint64_t threads = packed.packed_bits ? count_octets(packed, job.count) - done / OCTET
                                              : divide_up(job.count - done, THREADS * OCTET) * THREADS;
  return wide ? launch(ConvertAny<uint64_t>{job, done}, threads, stream)
              : launch(ConvertAny<uint32_t>{job, done}, threads, stream);
}

__device__ Mailbox mailboxes[MAILBOXES];

cudaError_t find_mailboxes(Mailbox** first) { return cudaGetSymbolAddress(reinterpret_cast<void**>(first), mailboxes); }

}  // namespace dtypes
