"""The CUDA backend: turns a call into a job, and launches it on the caller's stream."""

cimport cython
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from dtypes._fast.arrays cimport MAX_DIMS, View
from dtypes._fast.backend cimport DECODE_CODES, Backend, Conversion, make_plan
from dtypes._fast.plan cimport Plan
from dtypes._fast.rows cimport Rows
from dtypes._fast.stages cimport MAX_STAGES, Loops, Stage
from dtypes._fast.strides cimport Walk, make_walk, memory_order

import queue

include "kernels.pxi"
include "runtime.pxi"

# The planner reads only the flags. A GPU's lanes are 32 bits wide, and it converts float16 itself.
cdef Loops abilities
abilities.has_float16 = True


cdef int set_array(Array* array, View view, const int* order, Rows rows, size_t count) except -1:
    cdef Walk walk
    cdef uintptr_t address_bits = <uintptr_t>view.data
    cdef int axis
    make_walk(&walk, view, order)
    if walk.ndim > MAX_AXES:
        raise ValueError(f"The array has {walk.ndim} axes that do not merge. Pass a contiguous copy.")
    array.data, array.itemsize, array.ndim = walk.data, walk.itemsize, walk.ndim
    for axis in range(walk.ndim):
        array.shape[axis], array.strides[axis] = walk.shape[axis], walk.strides[axis]
        address_bits |= <uintptr_t>walk.strides[axis]
    array.aligned = address_bits % walk.itemsize == 0
    array.packed_bits, array.row_length = rows.bits, rows.length or count
    return 0


cdef void set_program(Program* program, const Plan* plan) noexcept:
    program.count, program.key, program.offset = plan.count, plan.key, plan.offset
    memcpy(program.stages, plan.stages, plan.count * sizeof(Stage))


cdef Py_ssize_t run_conversion(const Conversion* call, View x, View out) except -2:
    """The index of a rejected element, or -1. Without `out` it is the first in C order."""
    cdef Plan plan
    cdef ConversionJob job
    cdef int[MAX_DIMS] axes
    cdef int* order = NULL
    cdef Stream stream
    make_plan(&plan, call, &abilities)
    if out is None and not plan.rejects:
        return -1

    memset(&job, 0, sizeof(job))
    set_program(&job.program, &plan)
    job.count = call.count
    if out is not None:
        # Random bits and packing follow C order. All else may go in the order of the result's memory.
        if not (plan.is_random or call.source_rows.bits or call.result_rows.bits):
            order = axes
            memory_order(out, order)
        set_array(&job.out, out, order, call.result_rows, call.count)
    set_array(&job.x, x, order, call.source_rows, call.count)

    with Stream(x) as stream:
        if plan.is_random and not call.has_seed:
            stream.refuse_capture("every replay would repeat one random seed. Pass seed=.")
        if plan.rejects:
            stream.refuse_capture(
                "it cannot report an invalid code or a NaN. Pass packed codes, and nan=0.0."
                if call.operation == DECODE_CODES else
                "it cannot report a NaN, which the target does not have. Pass nan=0.0 to replace it."
            )
            job.mailbox = stream.open_mailbox()
        with nogil:  # a launch blocks while the stream's queue is full
            check(launch_conversion(job, stream.handle))
        return stream.wait_for_mail().first_rejected if plan.rejects else -1


cdef class Cuda(Backend):
    cdef bint convert(self, const Conversion* call, View x, View out) except -1:
        return run_conversion(call, x, out) >= 0

    cdef Py_ssize_t first_rejected(self, const Conversion* call, View x) except -2:
        return run_conversion(call, x, None)


CUDA = Cuda()
