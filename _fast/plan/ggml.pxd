# One of ggml's block types, as the loops take it.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from dtypes._fast.plan.scaling cimport Codebook, Grid


cdef enum:
    SPAN = 256  # values, which are whole blocks of any type
    SLOT = 16  # values, which share a scale in any type, and whose codes lie within as many bytes
    SLOTS = 16  # in a span
    MOST_WORDS = 68  # in a span that we write
    MOST_TRIES = 48
    # The rows of a span's codes: its elements', then these.
    SCALE_ROW = SPAN
    OFFSET_ROW = SPAN + 16
    OUTER_ROW = SPAN + 32
    LARGEST_ROW = SPAN + 34
    ROWS = SPAN + 50

# Reads a field of 16 numbers, in the terms of `pick_bits`. Each slot of a span has its own start and factors.
ctypedef struct Picker:
    uint32_t[SLOT] order, masks
    uint32_t[SLOTS][SLOT] factors
    uint32_t[SLOTS] starts

# Integers in one or two fields.
ctypedef struct Integers:
    Picker[2] fields
    int count
    uint32_t flip
    float zero, lowest, highest
    char[44] padding  # to whole cache lines

# Some bits of one row, on their way into a 32-bit word of the span.
ctypedef struct Piece:
    uint32_t row, mask, right, left  # whole words, which go straight from memory into vectors

cdef enum ScaleKind:
    HALVES
    SINGLES
    POWERS
    MINIFLOATS
    TWO_LEVELS  # integers, times a float16 for the block

cdef enum PlainRule:
    HALF_UP
    HALF_AWAY
    NEAREST_ENTRY
    SEARCH

# A grid to round to, before the scale and offset are fitted to the result: the extreme or the range falls on `reach`.
ctypedef struct Fit:
    float reach, shift

# A stored scale and offset to try: so many codes from the fitted ones, or a float's factor.
ctypedef struct Neighbour:
    float scale, offset

ctypedef struct Tries:
    int fits, neighbours
    Fit[MOST_TRIES] fit
    Neighbour[MOST_TRIES] neighbour

ctypedef struct BlockType:
    Integers elements, scales, offsets  # first, so that their vectors are aligned
    size_t values, nbytes, group
    const Codebook* entries  # or NULL
    bint has_offsets
    ScaleKind scale_kind
    size_t floats_at, float_bytes, float_count  # of a block's own floats, which lie together
    float[256] scale_of_byte
    # For quantising:
    size_t span_bytes
    PlainRule rule
    bint searches
    float reach, largest_float
    Grid grid  # of those floats
    Tries[2] tries  # without importance, and with
    Piece[3 * SPAN] pieces
    uint16_t[MOST_WORDS] word_ends
