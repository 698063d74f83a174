// A stage is one step of a conversion. The planner chooses stages, and the CPU's loops or the CUDA
// kernels run them.
#pragma once

#include "dtypes/decoding.h"
#include "dtypes/rule.h"

namespace dtypes {

constexpr int MAX_STAGES = 8;
// A float64 that is folded to this is exact in float32 as far down as 2^-136, below all that bfloat16 rounds up.
constexpr int FOLDED_MANTISSA = 13;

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
  FLOAT_TO_INTEGER,  // the processor's own as well, to nearest even or toward zero
  NEAREST_POWER,     // float32 to E8M0, whose range would otherwise need float64
  LOOK_UP,           // byte to anything
  ADD_NIBBLES,       // the same, where only 16 bytes can be looked up at once
  NARROW_BY_TABLES,  // ROUND from bfloat16 lanes to FP8 and below
};

// How the first three actions get their lanes. INTEGER_TO_FLOAT and RESIZE_FLOAT round to odd if they are FOLDED.
enum Loading {
  PLAIN,
  FOLDED,    // from items twice as wide
  HALVES,    // float32 for bfloat16: the high half is the code and the low half the fraction
  INTEGERS,  // 64-bit integers for float64
};

// A quicker way to the result of a rounding stage, which the planner names where it applies.
enum Shortcut {
  NO_SHORTCUT,
  TOP_HALF,     // ROUND_RANDOMLY from float32 to bfloat16, whose code is the value's top half
  BY_TABLES,    // ROUND from bfloat16 lanes, which can become NARROW_BY_TABLES
  BY_FLOATS,    // to nearest even or at random, into FP8 and below or a GPU's small integers, by the processor's floats
  TO_BFLOAT16,  // this and the next two are a GPU's instructions, from float32 to nearest even
  TO_E4M3,
  TO_E5M2,
};

struct Stage {
  Action action;
  int source_size, result_size;
  bool source_signed, truncates;
  bool rejects;  // whether a NaN, or an integer out of range, is an error
  Loading loading;
  Shortcut shortcut;
  int mantissa_bits;  // of a rounding's target
  Rule rule;
  Decoder decoder;
  int64_t lowest;
  uint64_t highest, code_mask;
  double replacement;
  const uint8_t* table;  // NarrowingTables, NibbleTables, or for LOOK_UP 256 top bytes and then 256 next bytes
};

// Results of the rounding core, from which any bfloat16 finds its own: what its binade adds, plus a cell.
// Zero and each subnormal binade have a row of cells, and the normal binades share one.
struct NarrowingTables {
  uint8_t first_code[64], row[64];  // by exponent, counted from `lowest_exponent`
  uint8_t column[128];              // by mantissa: its top three bits, then whether any other is set
  uint8_t cells[2][128];            // by sign, and row + column
  uint8_t normal[128];              // by mantissa: the normal row in full, as nearest modes need a fourth bit
  uint8_t lowest_exponent, sign_shift;
};
constexpr int SUBNORMAL_BINADES = 5;  // the last stands for all that are lower still

// Widening a float is linear in its code, but for the subnormals and the specials. So each of the result's top two bytes
// is a term for the code's high nibble, one for its low nibble, and in up to three rows of 16 codes a correction.
struct NibbleTables {
  uint8_t terms[2][5][16];
  uint8_t count, masks[3], rows[3];  // the bits that tell a row, and their value
};

}  // namespace dtypes
