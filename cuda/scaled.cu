// The kernels of scaled formats and error reports.

#include "compare.cuh"
#include "tiles.cuh"

namespace dtypes {

void complete_scales(Scales& s, const Format& type) {
  const Blocks& b = s.blocks;
  s.dividing = {divisor(b.rows), divisor(b.columns), divisor(b.block_rows), divisor(b.block_columns)};
  s.by_float64 = !can_decode(type, {8, 23});  // as for E8M0, whose smallest value is subnormal in float32
  const Carrier carrier = s.by_float64 ? Carrier{11, 52} : Carrier{8, 23};
  s.rounding = make_rule(carrier, type, Rounding::nearest_even, Saturation::none);
  s.decoder = make_decoder(type, carrier);
}

// For work that needs no more than one scale.
static Blocks strips(uint64_t count, uint64_t width) { return {1, 1, count, 1, width, 1, divide_up(count, width)}; }

template <int RUN>
cudaError_t convert_tiles(Task task, const Tiling& t, const ConversionJob& job, const Scales& s, cudaStream_t stream) {
  if (task == Task::quantize && t.rounds.value > 4 && t.count < 256) {  // too few to keep a GPU busy
    const cudaError_t status = convert_tiles<RUN>(Task::choose, t, job, s, stream);
    return status ? status : convert_tiles<RUN>(Task::use_stored, t, job, s, stream);
  }
  const uint64_t threads = t.count * (task == Task::use_stored ? t.rounds.value : 1) * THREADS;
  if (t.are_columns) return launch(ConvertTiles<RUN, true>{task, t, DenseJob(job), s}, threads, stream);
  return launch(ConvertTiles<RUN, false>{task, t, DenseJob(job), s}, threads, stream);
}

// By tiles, or else by the general kernels where the arrays or the blocks do not suit.
static cudaError_t run_task(Task task, const ConversionJob& job, const Scales& s, cudaStream_t stream) {
  const int run = run_of(job);
  const bool suits = task == Task::scan ? is_dense(job.x, job.count) && !needs_wide_lanes(job) : is_dense(job);
  const Tiling t = suits ? tile(s.one_scale ? strips(job.count, ROUND_OF_RUNS * run) : s.blocks, run) : Tiling{};
  if (t.count) return (run == 4 ? convert_tiles<4> : convert_tiles<8>)(task, t, job, s, stream);
  const cudaError_t status = task == Task::use_stored ? cudaSuccess : measure(job, s, stream);
  return status || task == Task::scan ? status : convert_any<uint64_t>(job, StoredScales{s}, 0, stream);
}

cudaError_t launch_scan(const ConversionJob& job, bool both_sides, cudaStream_t stream) {
  Scales none{};
  none.blocks = strips(job.count, 128 * THREADS);
  none.rule.has_zero_point = both_sides;
  return run_task(Task::scan, job, none, stream);
}

cudaError_t launch_tensor_scales(const Scales& s, uint64_t count, const Mailbox* mailbox, uint32_t amax,
                                 cudaStream_t stream) {
  return launch(ScaleTensor{s, count, mailbox, amax}, greater<uint64_t>(count, s.global != nullptr), stream);
}

cudaError_t launch_stored(ConversionJob& job, const Scales& s, cudaStream_t stream) {
  return run_task(Task::use_stored, job, s, stream);
}

cudaError_t launch_quantize(ConversionJob& job, const Scales& s, cudaStream_t stream) {
  return run_task(s.one_scale ? Task::use_stored : Task::quantize, job, s, stream);
}

cudaError_t launch_comparison(const ComparisonJob& job, cudaStream_t stream) {
  return launch(Compare{job}, REPORT_PARTS * THREADS, stream);
}

}  // namespace dtypes
