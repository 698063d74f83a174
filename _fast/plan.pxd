from libc.stdint cimport uint8_t, uint64_t

from dtypes._fast.format cimport Format
from dtypes._fast.rule cimport Rounding, Saturation
from dtypes._fast.stages cimport MAX_STAGES, Loops, NarrowingTables, Stage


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

ctypedef struct Plan:
    const Loops* loops
    int count, source_size, result_size
    bint is_random, rejects
    uint64_t key, offset
    Stage[MAX_STAGES] stages
    uint8_t[512] table
    NarrowingTables narrowing


cdef Options default_options() noexcept nogil
cdef bint holds_all(const Format* wide, const Format* narrow) noexcept nogil
cdef void start_plan(Plan*, const Loops*, int source_size) noexcept nogil
cdef void add_code_check(Plan*, const Format* stored, const Format* source) noexcept nogil
cdef void add_conversion(Plan*, const Format* source, const Format* target, Options) noexcept nogil
cdef void add_exactness(Plan*, const Format* source, const Format* target) noexcept nogil
