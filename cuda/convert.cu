// The kernels of plain conversions, and the mailboxes.

#include "convert.cuh"

namespace dtypes {

template <int RUN> cudaError_t convert_dense(const ConversionJob& job, uint64_t count, cudaStream_t stream) {
  return launch(ConvertDense<RUN>{count / RUN, DenseJob(job)}, divide_up(count, RUN * RUNS), stream);
}

cudaError_t launch_conversion(ConversionJob& job, cudaStream_t stream) {
  if (needs_wide_lanes(job)) return convert_any<uint64_t>(job, Unscaled{}, 0, stream);
  const int run = run_of(job);
  const uint64_t done = !is_dense(job) ? 0 : job.count - (job.count % run ? job.count % (THREADS * OCTET) : 0);
  const cudaError_t status = run == 4 ? convert_dense<4>(job, done, stream) : convert_dense<8>(job, done, stream);
  return status || done == job.count ? status : convert_any<uint32_t>(job, Unscaled{}, done, stream);
}

__device__ Mailbox mailboxes[MAILBOXES];

cudaError_t find_mailboxes(Mailbox** first) { return cudaGetSymbolAddress(reinterpret_cast<void**>(first), mailboxes); }

}  // namespace dtypes
