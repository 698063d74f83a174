from libc.stdint cimport uint64_t

from dtypes._fast.arrays cimport View
from dtypes._fast.format cimport Format
from dtypes._fast.plan cimport Options, Plan
from dtypes._fast.rows cimport Rows
from dtypes._fast.stages cimport Loops


cdef enum Operation:
    CAST
    ROUND_VALUES
    IS_EXACT
    ENCODE
    DECODE_CODES

# One call, with its arguments checked.
ctypedef struct Conversion:
    Operation operation
    const Format* stored  # x's own type, which is `source` unless x holds codes
    const Format* source
    const Format* target
    const Format* result  # differs from `target` only when rounding values
    Options options
    uint64_t key, offset
    bint has_seed
    size_t count  # of values
    Rows source_rows, result_rows


cdef void make_plan(Plan*, const Conversion*, const Loops*) noexcept nogil


cdef class Backend:
    cdef bint convert(self, const Conversion*, View x, View out) except -1
    cdef Py_ssize_t first_rejected(self, const Conversion*, View x) except -2


cdef Backend backend_of(View x)
