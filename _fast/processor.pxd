from libc.stdint cimport uint64_t


cdef extern from "processor.h" namespace "dtypes" nogil:
    int supported_levels()
    bint start_elsewhere(void* (*run)(void*) noexcept nogil)
    uint64_t enter_default_float_mode()
    void restore_float_mode(uint64_t saved)
