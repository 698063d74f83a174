from libc.stdint cimport uint64_t

from dtypes._fast.rule cimport Decoder, Rule
from dtypes._fast.stages cimport NarrowingTables


cdef extern from "hardware.h" namespace "dtypes" nogil:
    const int VECTOR_BYTES
    const bint HAS_FLOAT16, HAS_LOOKUP

    cppclass Lanes8:
        pass
    cppclass Lanes16:
        Lanes16 operator<<(int)
        Lanes16 operator&(Lanes16)
    cppclass Lanes32:
        Lanes32 operator<<(int)
        Lanes32 operator&(Lanes32)
    cppclass Lanes64:
        Lanes64 operator<<(int)
        Lanes64 operator&(Lanes64)
        Lanes64 operator+(Lanes64)
    cppclass Floats:
        pass
    cppclass Split[U]:
        U whole, fraction
    cppclass ByteTable:
        pass

    Floats as_floats(Lanes32)
    Floats repeat(float)
    To reinterpret[To, From](From)
    U all[U](uint64_t value)
    U greater[U](U, U)
    bint any_above[U](U, uint64_t limit)
    U load[U](const void*)
    void store[U](void*, U)
    U load_items[U](U like, const char*, int size)
    void store_items[U](char*, U, int size)
    Split[U] load_halves[U](U like, const char*)
    U fold[U](Split[U])

    Split[U] locate[U](U bits, const Rule&, bint exact_fraction)
    Split[U] locate_integer[U](U& bits, bint is_signed)
    U encode[U](U bits, Split[U], const Rule&)
    U encode_randomly[U](U bits, Split[U], U random, const Rule&)
    U holds[U](U bits, Split[U], const Rule&)
    U decode[U](U code, const Decoder&)

    void widen_float16(const char*, char*)
    void narrow_to_float16(const char*, char*)
    Lanes8 look_up(const ByteTable&, Lanes8)
    void store_top_bytes(char*, Lanes8 low, Lanes8 high, int size)
    Lanes8 narrow_by_tables(Lanes16, Lanes16, const NarrowingTables&, const Rule&, bint is_usual, uint64_t& nans)
    void stream(char*, Lanes64)
    void finish_streaming()


ctypedef fused lanes_t:
    Lanes16
    Lanes32
    Lanes64
