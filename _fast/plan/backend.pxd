from libc.stdint cimport uint32_t, uint64_t

from dtypes._fast.types.format cimport Format
from dtypes._fast.plan.ggml cimport BlockType
from dtypes._fast.plan.planner cimport Abilities, Options, Plan
from dtypes._fast.arrays.rows cimport Rows
from dtypes._fast.types.rule cimport Decoder, Rounding, Rule
from dtypes._fast.plan.scaling cimport Blocks, Codebook, Element, Errors, Grid, SchemeRule
from dtypes._fast.arrays.views cimport View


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

cdef enum:
    LONG_BLOCK = 256  # values, beyond which a search adds a block's errors in parts
    MOST_CANDIDATES = 64
    ROUND_SIZE = 12  # the most candidates that are tried together

# A scale and zero point to try: the plain ones or the best so far, changed so.
ctypedef struct Candidate:
    float factor
    int codes, zeros  # how many to add
    bint from_best, negates

# The first candidate is the plain choice.
ctypedef struct Rounds:
    int count
    int[MOST_CANDIDATES] sizes
    Candidate[MOST_CANDIDATES] candidates

# The search for each block's scale.
ctypedef struct Search:
    Rounds[2] rounds  # without importance, and with
    bint only_steps  # each candidate only adds to the plain code, and the element is no integer
    Element element  # a float whose grid is beyond the adder's range counts as a codebook
    # A float's grid, stretched so that each tie is a whole number. If it is short, the value nearest to each cell.
    Grid grid
    float stretch
    bint has_cells
    float[32] cells
    Rule to_scale
    Decoder from_scale
    uint32_t least_code, most_code, sign_bit

# A scheme laid over one shape, with the keywords of one call.
ctypedef struct Quantization:
    Blocks blocks
    SchemeRule rule
    const Format* element  # of a codebook, the unsigned integer that holds its codes
    const Format* scale
    const Codebook* codebook  # the values of any element
    float largest_element  # in magnitude, less any zero point
    Rows code_rows
    const BlockType* ggml  # or NULL. Its blocks hold their own scales
    bint one_scale  # all blocks share it
    bint refuses_nan  # and Inf
    # For quantising:
    const Search* search  # or NULL
    bint has_long_blocks  # by the scheme, however short the array
    Rounding rounding
    uint64_t key, offset
    bint has_seed, has_amax
    uint32_t amax_bits  # a float32 to use in place of the tensor's largest magnitude
    # For dequantising: the largest magnitude of a finite product.
    float limit

ctypedef struct Comparison:
    const Quantization* quantization  # NULL where the approximation is a plain array
    double low, high  # a value counts as clipped if its element would be outside these


cdef class Parts:
    cdef View codes, scales, zero_points, global_scale  # the last two may be None
    cdef bint global_divides
    cdef View values  # for a round trip, which has no `codes`
    cdef Py_ssize_t overflow  # after a rejection of finite values, the first of a block whose scale is too large


cdef int make_plan(Plan*, const Conversion*, Abilities) except -1
cdef int plan_cast(Plan*, const Format* source, const Format* target, Abilities) except -1
cdef int plan_reading(Plan*, const Format* source, const Format* target, Abilities) except -1
cdef int plan_elements(Plan*, const Quantization*, Abilities) except -1


cdef class Backend:
    cdef bint convert(self, const Conversion*, View x, View out) except -1
    cdef Py_ssize_t first_rejected(self, const Conversion*, View x) except -2
    cdef bint quantize(self, const Quantization*, View x, View importance, Parts q) except -1
    cdef int dequantize(self, const Quantization*, Parts q, View out) except -1
    cdef int largest_magnitude(self, View x, uint32_t* bits) except -1
    cdef Py_ssize_t first_non_finite(self, View x) except -2
    cdef int compare(self, const Comparison*, View x, View approximation, Parts q, Errors*) except -1
