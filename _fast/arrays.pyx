"""The interface to an array library, and NumPy's side of it."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport llabs

from dtypes._fast.lookup cimport dtype

import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from dtypes._types import TYPES

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewLikeArray(cnp.ndarray prototype, cnp.NPY_ORDER order, cnp.dtype stolen, int subok)


@cython.freelist(8)
@cython.no_gc
cdef class View:
    """Where an array's elements are."""

    cpdef tuple sizes(self):
        return tuple([self.shape[axis] for axis in range(self.ndim)])

    cdef size_t count(self) noexcept:
        cdef size_t count = 1
        cdef int axis
        for axis in range(self.ndim):
            count *= self.shape[axis]
        return count


cdef class Library:
    """An adapter to one array library."""

    cpdef View view(self, x):
        raise NotImplementedError

    cpdef bint has(self, NativeType type) except -1:
        """Whether the library has arrays of this type."""
        raise NotImplementedError

    cpdef empty(self, x, NativeType type, tuple shape):
        """A new array on x's device: C-contiguous of `shape`, or with None of x's shape in any axis order."""
        raise NotImplementedError

    cpdef finish(self, result, bint is_new):
        """What the caller gets once `result` has been written."""
        return result


cdef dict NUMPY_DTYPES = {
    named: np.dtype(scalar)
    for name, named in TYPES.items()
    if (scalar := getattr(ml_dtypes, name, None) or getattr(np, name, None))
}
cdef dict TYPES_BY_SCALAR = {descriptor.type: named for named, descriptor in NUMPY_DTYPES.items()}


cdef class NumPy(Library):
    def __cinit__(self):
        self.name = f"NumPy with ml_dtypes {ml_dtypes.__version__}"

    cpdef View view(self, x):
        cdef cnp.ndarray array = x
        cdef View view = View.__new__(View)
        if type(x) is not cnp.ndarray and "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
            raise TypeError("A masked array would lose its mask. Pass its .filled(value) or its .data.")
        view.type = TYPES_BY_SCALAR.get(<object>array.descr.typeobj)
        if view.type is None:
            if x.dtype.kind not in "iu":
                raise TypeError(f"Cannot convert elements of type {x.dtype}. Pass fixed-width numbers.")
            view.type = dtype(x.dtype.name)  # long long, where it is not NumPy's int64
        view.owner, view.data, view.ndim = x, <char*>cnp.PyArray_DATA(array), cnp.PyArray_NDIM(array)
        view.shape = <Py_ssize_t*>cnp.PyArray_DIMS(array)
        view.strides = <Py_ssize_t*>cnp.PyArray_STRIDES(array)
        view.writable, view.swapped = cnp.PyArray_ISWRITEABLE(array), cnp.PyArray_ISBYTESWAPPED(array)
        return view

    cpdef bint has(self, NativeType type) except -1:
        return type in NUMPY_DTYPES

    cpdef empty(self, x, NativeType type, tuple shape):
        cdef cnp.dtype descriptor = NUMPY_DTYPES[type]
        if shape is not None:
            return np.empty(shape, descriptor)
        Py_INCREF(descriptor)
        return PyArray_NewLikeArray(x, cnp.NPY_KEEPORDER, descriptor, False)


cdef Library numpy_library = NumPy()


cdef Library library_of(x):
    """None for anything that is not an array."""
    return numpy_library if cnp.PyArray_Check(x) else None


cdef bint is_same_memory(View a, View b) noexcept:
    """Whether each element of one is the same element of the other."""
    cdef int axis
    if a.data != b.data or a.ndim != b.ndim or a.type.format.itemsize != b.type.format.itemsize:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis] or (a.shape[axis] > 1 and a.strides[axis] != b.strides[axis]):
            return False
    return True


cdef (char*, char*) bounds(View view) noexcept:
    cdef char* low = view.data
    cdef char* high = view.data + view.type.format.itemsize
    cdef int axis
    for axis in range(view.ndim):
        low += min(0, view.strides[axis] * (view.shape[axis] - 1))
        high += max(0, view.strides[axis] * (view.shape[axis] - 1))
    return low, high


cdef bint may_overlap_itself(View view) noexcept:
    """False where each axis steps over all that the finer axes cover, as in any slice or transpose."""
    cdef Py_ssize_t covered
    cdef int axis, finer
    for axis in range(view.ndim):
        covered = view.type.format.itemsize
        for finer in range(view.ndim):
            if finer != axis and llabs(view.strides[finer]) <= llabs(view.strides[axis]):
                covered += llabs(view.strides[finer]) * (view.shape[finer] - 1)
        if view.shape[axis] > 1 and llabs(view.strides[axis]) < covered:
            return True
    return False


cdef addresses(View view):
    """An array at the view's addresses, for NumPy's overlap solver, which never reads them."""
    return np.asarray(SimpleNamespace(__array_interface__={
        "version": 3,
        "data": (<uintptr_t>view.data, True),
        "typestr": f"V{view.type.format.itemsize}",
        "shape": view.sizes(),
        "strides": tuple([view.strides[axis] for axis in range(view.ndim)]),
    }))


cdef int check_overlap(View x, View out) except -1:
    """`out` may be x's own memory element for element, or apart from it. Neither may be empty."""
    if may_overlap_itself(out):
        raise ValueError("Elements of out share memory, as in a broadcast array. Pass a copy.")
    x_low, x_high = bounds(x)
    out_low, out_high = bounds(out)
    if x_high <= out_low or out_high <= x_low or is_same_memory(x, out):
        return 0
    try:
        overlaps = np.shares_memory(addresses(x), addresses(out), max_work=100_000)
    except np.exceptions.TooHardError:
        overlaps = True
    if overlaps:
        raise ValueError("out overlaps x without being x itself. Pass x, or an array apart from it.")
    return 0
