"""Takes the CPU backend's place, and passes arrays of one NumPy subclass off as a device's."""

from libc.stdint cimport uintptr_t

from dtypes._fast.arrays cimport View
from dtypes._fast.backend cimport *

import numpy as np

from dtypes._fast import cpu

cdef Backend real_cpu = cpu.Cpu()


class DeviceArray(np.ndarray):
    ordinal, stream = 1, 0xABC0


cdef Backend route(View x):
    if not isinstance(x.owner, DeviceArray):
        return real_cpu
    x.on_cuda, x.device, x.stream = True, DeviceArray.ordinal, <void*><uintptr_t>DeviceArray.stream
    return backend_of(x)


cdef class Router(Backend):
    cdef bint convert(self, const Conversion* call, View x, View out) except -1:
        return route(x).convert(call, x, out)

    cdef Py_ssize_t first_rejected(self, const Conversion* call, View x) except -2:
        return route(x).first_rejected(call, x)


set_cpu(Router())
