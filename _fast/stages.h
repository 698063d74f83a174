// A stage is one step of a conversion. The planner chooses stages, and the CPU's loops or the CUDA
// kernels run them.
#pragma once

#include "dtypes/decoding.h"
#include "dtypes/rule.h"

namespace dtypes {

constexpr int MAX_STAGES = 8;

enum Action {
  ROUND,  // carrier to code, in a deterministic mode
  ROUND_RANDOMLY,
  CHECK_EXACT,       // carrier to bool
  DECODE,            // float code to carrier
  SHIFT_LEFT,        // the same, for float32 cut short
  REPLACE_NAN,       // in float64
  EXTEND,            // an integer code to the standard type of its size
  CLAMP,             // integer to integer code
  CHECK_RANGE,       // integer to bool
  INTEGER_TO_FLOAT,  // this and the next three are the processor's own, to nearest even
  RESIZE_FLOAT,
  WIDEN_FLOAT16,
  NARROW_TO_FLOAT16,
  LOOK_UP,  // byte to anything
};

// How the first three actions get their lanes.
enum Reading {
  PLAIN,
  FOLDED,    // from items twice as wide
  HALVES,    // float32 for bfloat16: the high half is the code and the low half the fraction
  INTEGERS,  // 64-bit integers for float64
};

struct Stage {
  Action action;
  int source_size, result_size;
  bool source_signed;
  bool rejects;  // whether a NaN, or an integer out of range, is an error
  Reading reading;
  Rule rule;
  Decoder decoder;
  int64_t lowest;
  uint64_t highest, code_mask;
  double replacement;
  const uint8_t* table;  // 256 top bytes, then 256 next bytes
};

}  // namespace dtypes
