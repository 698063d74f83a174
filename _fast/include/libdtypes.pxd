# dtypes/dtypes.h for other projects' Cython code. Compile as C++17, with get_include() on both include paths.
from libc.stdint cimport uint64_t

include "dtypes/codes.pxi"


cdef extern from "dtypes/dtypes.h" namespace "dtypes" nogil:
    ctypedef struct Format:
        int bits, itemsize, exponent_bits, mantissa_bits, bias
        bint is_signed, has_inf, has_nan, has_negative_zero, has_zero

    enum class Rounding:
        nearest_even
        nearest_away
        toward_zero
        toward_positive
        toward_negative
        to_odd

    const int no_number
    const uint64_t no_code

    Format format_of(Type type)
    const char* name_of(Type type)
    const char* name_of(Type type, System system)
    Type type_of(int code, System system)
    Type type_of_dlpack(int code, int bits, int lanes)
    int code_of(Type type, System system)
    int translate(int code, System source, System to)

    bint can_encode(const Format& to)
    uint64_t encode[F](F x, const Format& to, Rounding mode, bint saturate)
    uint64_t encode_stochastic[F](F x, const Format& to, uint64_t seed, uint64_t index, bint saturate)
    double decode(uint64_t code, const Format& source)
    double round[F](F x, const Format& to, Rounding mode, bint saturate)
