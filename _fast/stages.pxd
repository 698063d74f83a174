# The stages of stages.h, and the loops that run one over a tile.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from dtypes._fast.rule cimport Decoder, Rule
from dtypes._fast.scaling cimport Blocks, Errors, ScaleRule


cdef enum:
    STEP = 64  # a stage takes a multiple of this many elements
    TILE = 2048  # few enough that the stages' buffers stay in the first-level cache


cdef extern from "stages.h" namespace "dtypes" nogil:
    enum:
        MAX_STAGES
        SUBNORMAL_BINADES

    enum Action:
        ROUND
        ROUND_RANDOMLY
        CHECK_EXACT
        DECODE
        SHIFT_LEFT
        REPLACE_NAN
        EXTEND
        CLAMP
        CHECK_RANGE
        INTEGER_TO_FLOAT
        RESIZE_FLOAT
        WIDEN_FLOAT16
        NARROW_TO_FLOAT16
        FLOAT_TO_INTEGER
        LOOK_UP
        NARROW_BY_TABLES

    enum Reading:
        PLAIN
        FOLDED
        HALVES
        INTEGERS

    ctypedef struct NarrowingTables:
        uint8_t[64] first_code, row
        uint8_t[128] column, normal
        uint8_t[2][128] cells
        uint8_t lowest_exponent, sign_shift

    ctypedef struct Stage:
        Action action
        int source_size, result_size
        bint source_signed, truncates
        bint rejects
        Reading reading
        Rule rule
        Decoder decoder
        int64_t lowest
        uint64_t highest, code_mask
        double replacement
        const uint8_t* table


cdef enum Pass:
    MEASURE  # raise each block's entry to its largest magnitude
    TO_ELEMENTS
    FROM_ELEMENTS  # which are read as bfloat16, as that holds them all

# What a pass over a scaled format's blocks needs.
ctypedef struct Sweep:
    Blocks blocks
    ScaleRule rule
    float global_scale, limit
    uint32_t* table  # a float32 for each block from `first_block` on
    size_t first_block
    int x_size, y_size  # 4 for float32; 2 for bfloat16, which a result is folded to
    size_t lookahead  # how many bytes beyond x the next unit's values lie, or 0

ctypedef struct Random:
    uint64_t key, index  # of the tile's first element
    uint64_t* words  # room for a tile's random bits, and a vector more

ctypedef struct Loops:
    bint narrow_lanes, has_float16, has_lookup
    # Returns whether an element was rejected.
    bint (*run)(const Stage*, const char* source, char* result, size_t n, const Random*) noexcept nogil
    void (*stream)(const char* source, char* result, size_t size) noexcept nogil
    void (*finish_streaming)() noexcept nogil
    void (*pack)(const char* codes, uint8_t* packed, size_t n, int bits) noexcept nogil
    void (*unpack)(const uint8_t* packed, char* codes, size_t n, int bits) noexcept nogil
    void (*sweep_blocks)(const Sweep*, Pass, const char* x, size_t start, size_t n, char* y) noexcept nogil
    uint32_t (*largest_magnitude)(const char* x, int x_size, size_t n) noexcept nogil
    void (*choose_scales)(const Sweep*, size_t n, uint8_t* mx_codes) noexcept nogil
    void (*finish_scales)(const Sweep*, size_t n, const uint8_t* mx_codes) noexcept nogil
    void (*compare)(
        Errors*, const double* x, const double* y, const double* scales, double low, double high, size_t n
    ) noexcept nogil
