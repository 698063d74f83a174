"""Converts arrays on the CPU: each task reads a chunk, runs the plan over it, and writes it."""

from libc.stdint cimport uint8_t, uint64_t

from dtypes._fast.arrays cimport MAX_DIMS, View
from dtypes._fast.backend cimport Backend, Conversion, make_plan
from dtypes._fast.isa cimport loops
from dtypes._fast.plan cimport Plan
from dtypes._fast.processor cimport enter_default_float_mode, restore_float_mode
from dtypes._fast.rows cimport Rows, byte_offset, cut_before, move_rows
from dtypes._fast.strides cimport Walk, gather, make_walk, memory_order, scatter, transposed_run
from dtypes._fast.threads cimport run_tasks
from dtypes._fast.tiles cimport run_plan, use_lookup

cdef enum:
    SMALL = 4096  # elements, up to which a direct call skips the task machinery
    LOOKUP_FROM = 1024
    DIRECT_CHUNK = 1 << 16
    BUFFERED_CHUNK = 1 << 13
    MOST_BUFFERED = 3 << 20  # bytes for one thread
    STREAM_FROM = 24 << 20  # bytes of traffic, from which the result would not stay in cache anyway

ctypedef struct Job:
    Plan plan
    Walk x, out
    Rows source_rows, result_rows
    size_t count, chunk, searched_from
    bint writes, streams
    size_t[4] buffers  # offsets in scratch: gathered x, unpacked codes, results, packed results


cdef inline size_t chunk_start(const Job* job, size_t task) noexcept nogil:
    if task * job.chunk >= job.count:
        return job.count
    return cut_before(job.source_rows if job.source_rows.bits else job.result_rows, task * job.chunk)


cdef const char* read_items(const Job* job, size_t start, size_t count, char* scratch) noexcept nogil:
    cdef Rows rows = job.source_rows
    if not rows.bits:
        return gather(&job.x, start, count, scratch)
    cdef size_t first = byte_offset(rows, start)
    cdef const char* packed = gather(&job.x, first, byte_offset(rows, start + count) - first, scratch)
    move_rows(rows, start, count, scratch + job.buffers[1], job.plan.source_size, <uint8_t*>packed, False)
    return scratch + job.buffers[1]


cdef bint convert_range(const Job* job, size_t start, size_t count, char* scratch) noexcept nogil:
    cdef const char* source = read_items(job, start, count, scratch)
    cdef Rows rows = job.result_rows
    cdef int size = job.plan.result_size
    if job.writes and job.out.direct and not rows.bits:
        return run_plan(&job.plan, source, job.out.data + start * size, count, start, job.streams)

    cdef char* results = scratch + job.buffers[2]
    cdef bint rejected = run_plan(&job.plan, source, results, count, start, False)
    if rejected or not job.writes:
        return rejected
    if not rows.bits:
        scatter(&job.out, start, count, results)
        return False
    cdef size_t first = byte_offset(rows, start)
    cdef char* packed = job.out.data + first if job.out.direct else scratch + job.buffers[3]
    move_rows(rows, start, count, results, size, <uint8_t*>packed, True)
    if not job.out.direct:
        scatter(&job.out, first, byte_offset(rows, start + count) - first, packed)
    return False


cdef bint convert_chunk(const void* erased, size_t task, char* scratch) noexcept nogil:
    cdef const Job* job = <const Job*>erased
    cdef size_t start = chunk_start(job, task)
    return convert_range(job, start, chunk_start(job, task + 1) - start, scratch)


cdef size_t lay_out_scratch(Job* job) noexcept:
    """Chooses the chunk size and places the buffers that the job needs. Returns their total size."""
    cdef bint buffers_results = not (job.writes and job.out.direct) or job.result_rows.bits
    cdef size_t[4] sizes = [
        0 if job.x.direct else job.plan.source_size,
        job.plan.source_size if job.source_rows.bits else 0,
        job.plan.result_size if buffers_results else 0,
        job.plan.result_size if job.result_rows.bits and not job.out.direct else 0,
    ]
    cdef size_t per_element = sizes[0] + sizes[1] + sizes[2] + sizes[3], total = 0, i
    job.chunk = DIRECT_CHUNK
    if per_element:
        job.chunk = max(<size_t>BUFFERED_CHUNK, transposed_run(&job.x), transposed_run(&job.out) if job.writes else 0)
        job.chunk = min(job.chunk, MOST_BUFFERED // per_element, job.count + 64) // 64 * 64
    for i in range(4):
        job.buffers[i] = total
        total += (job.chunk + 64) * sizes[i]  # cutting at whole bytes moves a chunk's start back a little
    return total


cdef void start_job(Job* job, const Conversion* call, View x, View out) noexcept:
    """Without `out`, the job only looks for rejected elements."""
    cdef int[MAX_DIMS] axes
    cdef int* order = NULL
    make_plan(&job.plan, call, loops)
    job.count, job.source_rows, job.result_rows = call.count, call.source_rows, call.result_rows
    job.writes, job.streams = out is not None, False
    if not job.writes:
        job.result_rows = Rows(0, 0)
    # Random bits and packing follow C order. All else may go in the order of the result's memory.
    elif not (job.plan.is_random or call.source_rows.bits or call.result_rows.bits):
        order = axes
        memory_order(out, order)
    make_walk(&job.x, x, order)
    if job.writes:
        make_walk(&job.out, out, order)


cdef Py_ssize_t run_job(Job* job) except -2:
    cdef size_t scratch_size = lay_out_scratch(job)
    cdef size_t traffic = job.count * (job.plan.source_size + job.plan.result_size)
    return run_tasks(convert_chunk, job, (job.count - 1) // job.chunk + 1, traffic, scratch_size)


cdef bint check_element(const void* erased, size_t index, char* scratch) noexcept nogil:
    """Reads the whole group around an element, since packed codes cannot be read from just anywhere."""
    cdef const Job* job = <const Job*>erased
    cdef uint64_t result
    index += job.searched_from
    cdef size_t start = cut_before(job.source_rows, index)
    cdef const char* items = read_items(job, start, index + 1 - start, scratch)
    return run_plan(&job.plan, items + (index - start) * job.plan.source_size, <char*>&result, 1, index, False)


cdef class Cpu(Backend):
    cdef bint convert(self, const Conversion* call, View x, View out) except -1:
        cdef Job job
        cdef bint rejected = False
        start_job(&job, call, x, out)
        cdef bint is_direct = job.x.direct and job.out.direct and not (call.source_rows.bits or call.result_rows.bits)
        cdef uint64_t float_mode = enter_default_float_mode()
        if call.count >= LOOKUP_FROM:
            use_lookup(&job.plan)
        if is_direct and call.count <= SMALL:
            rejected = run_plan(&job.plan, x.data, out.data, call.count, 0, False)
        restore_float_mode(float_mode)
        if is_direct and call.count <= SMALL:
            return rejected
        # The kernel has just zeroed a new array's pages through the cache, so those gain nothing by streaming.
        job.streams = (
            not out.is_new and out.data != x.data
            and call.count * (job.plan.source_size + job.plan.result_size) >= STREAM_FROM
        )
        return run_job(&job) >= 0

    cdef Py_ssize_t first_rejected(self, const Conversion* call, View x) except -2:
        cdef Job job
        start_job(&job, call, x, None)
        cdef Py_ssize_t task = run_job(&job) if job.plan.rejects else -1
        if task < 0:
            return -1
        job.searched_from = chunk_start(&job, task)
        cdef size_t count = chunk_start(&job, task + 1) - job.searched_from
        return job.searched_from + run_tasks(check_element, &job, count, 0, lay_out_scratch(&job))


CPU = Cpu()
