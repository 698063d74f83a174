// The kernels of plain conversions, and the mailboxes.

#include "convert.cuh"

namespace dtypes {

cudaError_t launch_conversion(ConversionJob& job, cudaStream_t stream) { return convert(job, Unscaled{}, stream); }

__device__ Mailbox mailboxes[MAILBOXES];

cudaError_t find_mailboxes(Mailbox** first) { return cudaGetSymbolAddress(reinterpret_cast<void**>(first), mailboxes); }

}  // namespace dtypes
