# What the loops over ggml's types offer, on every instruction set.

from dtypes._fast.plan.ggml cimport ROWS, SPAN, BlockType


cdef enum:
    GGML_BATCH = 16 * SPAN  # values, which give each lane of any vector a span
    SPILL = 64  # bytes past the last block that a loop may touch

# A vector's worth of spans, one to a lane, so that sums keep their order at any vector width.
ctypedef struct Lanes:
    float[ROWS * 16] rows  # the values, and then the codes
    float[SPAN * 16] weights

# For value i, the entries (i >> shift) × stride.
ctypedef struct GroupScales:
    const float* scales
    const float* offsets
    int shift, stride

ctypedef struct GgmlLoops:
    void (*join_levels)(
        const BlockType*, const char* blocks, size_t count, const float* outer, float* scales, float* offsets
    ) noexcept nogil
    void (*decode)(const BlockType*, const char* blocks, GroupScales, float* values, size_t n) noexcept nogil
    # Takes `count` values, but reads whole vectors of spans. Returns -1, or an index if it rejects them: where all
    # are finite, the start of the first block whose scale would overflow.
    Py_ssize_t (*encode)(
        const BlockType*, const char* x, int x_size, const char* weights, int weight_size, size_t count, Lanes*,
        char* blocks,
    ) noexcept nogil
