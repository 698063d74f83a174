"""What the CPU and CUDA have in common: a checked call, its plan, and the interface that runs it."""

from dtypes._fast.plan cimport add_code_check, add_conversion, add_exactness, default_options, start_plan

import importlib


cdef void make_plan(Plan* plan, const Conversion* call, const Loops* loops) noexcept nogil:
    """The stages from x's items (its codes, once unpacked) to the result's (before any packing)."""
    start_plan(plan, loops, call.source.itemsize if call.source_rows.bits else call.stored.itemsize)
    plan.key, plan.offset = call.key, call.offset
    if call.operation == DECODE_CODES and not call.source_rows.bits:
        add_code_check(plan, call.stored, call.source)
    if call.operation == IS_EXACT:
        add_exactness(plan, call.source, call.target)
    else:
        add_conversion(plan, call.source, call.target, call.options)
    if call.operation == ROUND_VALUES:
        add_conversion(plan, call.target, call.result, default_options())


cdef class Backend:
    """Runs calls on one kind of device. It is never given an empty array."""

    cdef bint convert(self, const Conversion* call, View x, View out) except -1:
        """Fills `out`. Returns whether an element was rejected, which leaves `out` unspecified."""
        raise NotImplementedError

    cdef Py_ssize_t first_rejected(self, const Conversion* call, View x) except -2:
        """The C-order index of the first element that `convert` would reject, or -1. Writes nothing."""
        raise NotImplementedError


cdef Backend cpu = None


cdef Backend backend_of(View x):
    # Both import this module, so they are loaded on first use.
    global cpu
    if x.on_cuda:
        return importlib.import_module("dtypes.cuda")._backend()
    if cpu is None:
        cpu = importlib.import_module("dtypes._fast.cpu").CPU
    return cpu
