from libc.stdint cimport uint64_t

from dtypes._fast.plan cimport Plan


cdef void use_tables(Plan*, size_t count) noexcept nogil
cdef bint run_plan(
    const Plan*, const char* source, char* result, size_t n, uint64_t index, bint streams
) noexcept nogil
