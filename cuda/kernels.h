// What the binding hands to the kernels. A job travels by value, as a kernel's parameter.
#pragma once

#include <cuda_runtime_api.h>

#include "stages.h"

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
  int64_t shape[MAX_AXES], strides[MAX_AXES];
};

// Instructions that stand in for a ROUND stage.
enum class Instruction { none, to_bfloat16, to_e4m3, to_e5m2 };

struct Program {
  int count;
  uint64_t key, offset;
  Stage stages[MAX_STAGES];
  Instruction instructions[MAX_STAGES];  // chosen at launch
};

// Kernels answer the host through a mailbox, of which each device has a few in the module's static memory.
constexpr int MAILBOXES = 32;
struct Mailbox { uint64_t first_rejected; };  // all ones where there is none
cudaError_t find_mailboxes(Mailbox** first);

struct ConversionJob {
  Program program;
  Array x, out;  // without data in `out`, nothing is written
  uint64_t count;
  Mailbox* mailbox;  // only where a stage can reject
};

cudaError_t launch_conversion(ConversionJob& job, cudaStream_t stream);

}  // namespace dtypes
