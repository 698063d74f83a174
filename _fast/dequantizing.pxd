from dtypes._fast.backend cimport Scaled, Scaling
from dtypes._fast.items cimport Items
from dtypes._fast.plan cimport Plan
from dtypes._fast.stages cimport TILE, Sweep
from dtypes._fast.units cimport TABLE, Units
from dtypes._fast.values cimport Values
from dtypes._fast.views cimport View


ctypedef struct Decoding:
    Units units
    Sweep sweep
    Items codes
    Plan from_codes
    Values scales
    bint one_scale

ctypedef struct DecodingScratch:
    float[TABLE] table
    char[2 * TILE] elements
    char[8 * TABLE] buffer

# Takes each tile of decoded elements, not yet scaled.
ctypedef void (*Sink)(void* context, const Sweep*, const char* elements, size_t start, size_t count) noexcept nogil

cdef void open_decoding(Decoding*, const Scaling*, Scaled q, size_t count) noexcept
cdef void decode_unit(const Decoding*, size_t task, DecodingScratch*, Sink, void* context) noexcept nogil
cdef int dequantize(const Scaling*, Scaled q, View out) except -1
