// What the binding hands to the kernels. A job travels by value, as a kernel's parameter.
#pragma once

#include <cuda_runtime_api.h>

#include "divisor.h"
#include "dtypes/scaling.h"
#include "plan/errors.h"
#include "plan/stages.h"

namespace dtypes {

constexpr int MAX_AXES = 32;

// Device memory, with the axes that step evenly merged.
struct Array {
  char* data;
  int itemsize, ndim;
  bool aligned;  // every item, to its size
  // For packed codes, whose items are bytes. Else 0.
  int packed_bits;
  uint64_t row_length;
  Divisor<uint64_t> shape[MAX_AXES];
  int64_t strides[MAX_AXES];
};

struct Program {
  int count;
  // The stages before which values are scaled into elements, and elements back into values. -1 for never.
  int scales_at[2];
  uint64_t key, offset;
  Stage stages[MAX_STAGES];
};

// Kernels answer the host through a mailbox, of which each device has a few in the module's static memory.
constexpr int MAILBOXES = 8, REPORT_PARTS = 1024;
// Magnitudes, as float32's bits. Without a zero point, `above` stands for both sides of zero.
struct Extent { uint32_t above, below; };
struct Findings {
  int64_t first_rejected;  // or -1, which is the largest index of all to an unsigned comparison
  Extent extent;
};
struct Mailbox {
  Findings findings;
  Errors parts[REPORT_PARTS];
};
cudaError_t find_mailboxes(Mailbox** first);

struct ConversionJob {
  Program program;
  Array x, out;  // without data in `out`, nothing is written
  uint64_t count;
  Mailbox* mailbox;  // only where the host waits for an answer
};

struct Scales {
  Array array, zero_points;
  char* global;  // a float32, or null
  bool global_divides;
  Blocks blocks;
  struct { Divisor<uint64_t> rows, columns, block_rows, block_columns; } dividing;  // by the same
  SchemeRule rule;
  Codebook codebook;
  bool one_scale;
  float limit;  // of a dequantised value
  // Between float32 and the scales' own type, as complete_scales fills them in.
  bool by_float64;
  Rule rounding;
  Decoder decoder;
};
void complete_scales(Scales& scales, const Format& type);

cudaError_t launch_conversion(ConversionJob& job, cudaStream_t stream);

// Leaves x's extent in the mailbox, and the index of its first NaN or Inf.
cudaError_t launch_scan(const ConversionJob& job, bool both_sides, cudaStream_t stream);

// Writes the global scale and the first `count` others from one extent: the mailbox's, or else `amax`.
cudaError_t launch_tensor_scales(const Scales& scales, uint64_t count, const Mailbox* mailbox, uint32_t amax,
                                 cudaStream_t stream);

// Runs the job, and writes each block's scale unless all share one. A NaN or Inf is rejected, given a mailbox.
cudaError_t launch_quantize(ConversionJob& job, const Scales& scales, cudaStream_t stream);

// Runs the job under scales that are stored already.
cudaError_t launch_stored(ConversionJob& job, const Scales& scales, cudaStream_t stream);

// Each job reads its array as float64. Without data in `scales`, the approximation has none.
struct ComparisonJob {
  ConversionJob x, approximation;
  Scales scales;
  double low, high;
};

// Fills all parts of the report in x's mailbox.
cudaError_t launch_comparison(const ComparisonJob& job, cudaStream_t stream);

}  // namespace dtypes
