from libc.stdint cimport uint8_t, uint64_t

from dtypes._fast.types.format cimport Format
from dtypes._fast.types.rule cimport Rounding, Saturation
from dtypes._fast.plan.stages cimport MAX_STAGES, NarrowingTables, NibbleTables, Stage


cdef enum NanPolicy:
    KEEP_NAN  # or reject it, where the target has none
    NAN_TO_CODE
    NAN_TO_VALUE  # only for a value that stochastic rounding must round anew each time

ctypedef struct Options:
    Rounding rounding
    Saturation saturation
    NanPolicy nan
    uint64_t nan_code
    double nan_value

# What a backend can do beyond the rounding core on 32 and 64-bit lanes.
ctypedef struct Abilities:
    bint narrow_lanes  # it has the CPU's loops: 16-bit lanes, folding and NEAREST_POWER
    bint converts_float16, converts_to_integers, converts_to_fp8  # by its own instructions; FP8 implies bfloat16
    bint looks_up  # bytes, in registers

ctypedef struct Plan:
    Abilities abilities
    int count, source_size, result_size
    bint is_random, rejects
    uint64_t key, offset
    Stage[MAX_STAGES] stages
    uint8_t[512] table
    NarrowingTables narrowing
    NibbleTables nibbles


cdef Options default_options() noexcept nogil
cdef bint holds_all(const Format* wide, const Format* narrow) noexcept nogil
cdef void start_plan(Plan*, Abilities, int source_size) noexcept nogil
cdef int add_code_check(Plan*, const Format* stored, const Format* source) except -1
cdef int add_conversion(Plan*, const Format* source, const Format* target, Options) except -1
cdef int add_exactness(Plan*, const Format* source, const Format* target) except -1
