# A stage is one pass over a tile. The planner chooses stages, and each instruction set's loops run them.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from dtypes._fast.rule cimport Decoder, Rule


cdef enum:
    STEP = 64  # a stage takes a multiple of this many elements
    TILE = 2048  # few enough that the stages' buffers stay in the first-level cache

cdef enum Action:
    ROUND  # carrier to code, in a deterministic mode
    ROUND_RANDOMLY
    CHECK_EXACT  # carrier to bool
    DECODE  # float code to carrier
    SHIFT_LEFT  # the same, for float32 cut short
    REPLACE_NAN  # in float64
    EXTEND  # an integer code to the standard type of its size
    CLAMP  # integer to integer code
    CHECK_RANGE  # integer to bool
    INTEGER_TO_FLOAT  # this and the next three are the processor's own, to nearest even
    RESIZE_FLOAT
    WIDEN_FLOAT16
    NARROW_TO_FLOAT16
    LOOK_UP  # byte to anything

# How the first three actions get their lanes.
cdef enum Reading:
    PLAIN
    FOLDED  # from items twice as wide
    HALVES  # float32 for bfloat16: the high half is the code and the low half the fraction
    INTEGERS  # 64-bit integers for float64

ctypedef struct Stage:
    Action action
    int source_size, result_size
    bint source_signed
    bint rejects  # whether a NaN, or an integer out of range, is an error
    Reading reading
    Rule rule
    Decoder decoder
    int64_t lowest
    uint64_t highest, code_mask
    double replacement
    const uint8_t* table  # 256 top bytes, then 256 next bytes

ctypedef struct Loops:
    bint narrow_lanes, has_float16, has_lookup
    # Returns whether an element was rejected.
    bint (*run)(const Stage*, const char* source, char* result, size_t n, const uint32_t* random) noexcept nogil
    void (*draw)(uint64_t key, uint64_t index, uint64_t* words, size_t n) noexcept nogil
    void (*stream)(const char* source, char* result, size_t size) noexcept nogil
    void (*finish_streaming)() noexcept nogil
    void (*pack)(const char* codes, uint8_t* packed, size_t n, int bits) noexcept nogil
    void (*unpack)(const uint8_t* packed, char* codes, size_t n, int bits) noexcept nogil
