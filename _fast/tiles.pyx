"""Runs a plan over contiguous memory, one cache-sized tile at a time."""

from libc.stdint cimport uint32_t, uintptr_t
from libc.string cimport memcpy, memmove, memset

from dtypes._fast.stages cimport STEP, TILE

cdef enum:
    LINE = 64
    TILE_BYTES = 8 * TILE


cdef inline size_t to_next_line(const char* address) noexcept nogil:
    return -<uintptr_t>address % LINE


cdef bint run_tile(
    const Stage* stage, const Stage* end, const Plan* plan,
    const char* source, char* result, size_t n, uint64_t index,
) noexcept nogil:
    """n is a multiple of STEP, and at most TILE unless no buffer is needed."""
    cdef char[3 * TILE_BYTES] memory
    cdef char* one = memory + to_next_line(memory)
    cdef char* other = one + TILE_BYTES
    cdef char* random = other + TILE_BYTES
    cdef bint rejected = False
    if plan.is_random:
        plan.loops.draw(plan.key, plan.offset + index, <uint64_t*>random, n)
        random += 4 * ((plan.offset + index) % 2)
    while stage < end:
        rejected |= plan.loops.run(stage, source, result if stage + 1 == end else one, n, <uint32_t*>random)
        source, one, other, stage = one, other, one, stage + 1
    return rejected


cdef bint run_padded(const Plan* plan, const char* source, char* result, size_t n, uint64_t index) noexcept nogil:
    """Fewer than STEP elements. No stage rejects the zeros that fill them up."""
    cdef uint64_t[STEP] padded, converted
    if n == 0:
        return False
    memset(padded, 0, STEP * plan.source_size)
    memcpy(padded, source, n * plan.source_size)
    cdef bint rejected = run_tile(
        plan.stages, plan.stages + plan.count, plan, <char*>padded, <char*>converted, STEP, index
    )
    memcpy(result, converted, n * plan.result_size)
    return rejected


cdef bint run_plan(
    const Plan* plan, const char* source, char* result, size_t n, uint64_t index, bint streams
) noexcept nogil:
    """Converts n elements, the first of which has C-order `index`. Returns whether any was rejected."""
    cdef char[TILE_BYTES + LINE] memory
    cdef char* buffer = memory + to_next_line(memory)
    cdef size_t source_size = plan.source_size, result_size = plan.result_size, count
    if plan.count == 0:
        memmove(result, source, n * result_size)
        return False

    # A store that straddles two cache lines costs double, and a streaming one must not.
    cdef size_t done = to_next_line(result) // result_size if n > TILE or streams else 0
    done = min(done, n)
    cdef bint rejected = run_padded(plan, source, result, done, index)
    cdef size_t most = n if plan.count == 1 and not (plan.is_random or streams) else TILE
    while count := min(most, n - done) // STEP * STEP:
        rejected |= run_tile(
            plan.stages, plan.stages + plan.count, plan,
            source + done * source_size, buffer if streams else result + done * result_size, count, index + done,
        )
        if streams:
            plan.loops.stream(buffer, result + done * result_size, count * result_size)
        done += count
    if streams:
        plan.loops.finish_streaming()
    return rejected | run_padded(
        plan, source + done * source_size, result + done * result_size, n - done, index + done
    )
