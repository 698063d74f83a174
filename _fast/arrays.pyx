"""The interface to an array library, and NumPy's side of it."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport llabs

from dtypes._fast.lookup cimport dtype

import importlib
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from dtypes._fast.lookup import translate

# A package, the class of its arrays, and the module whose LIBRARY adapts them.
ADAPTERS = [
    ("torch", "Tensor", "dtypes._fast.torch_arrays"),
    ("jax", "Array", "dtypes._libraries.jax_arrays"),
    ("dtypes._libraries.jax_arrays", "Unfinished", "dtypes._libraries.jax_arrays"),  # what its `empty` gives
    ("cupy", "ndarray", "dtypes._libraries.cupy_arrays"),
]

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewLikeArray(cnp.ndarray prototype, cnp.NPY_ORDER order, cnp.dtype stolen, int subok)
    object PyArray_Empty(int ndim, const cnp.npy_intp* shape, cnp.dtype stolen, int fortran)


@cython.freelist(8)
@cython.no_gc
cdef class View:
    """Where an array's elements are."""

    cpdef tuple sizes(self):
        return tuple([self.shape[axis] for axis in range(self.ndim)])

    cpdef tuple steps(self):
        return tuple([self.strides[axis] for axis in range(self.ndim)])

    cpdef tuple place(self):
        """The device's kind and ordinal."""
        return "cuda" if self.on_cuda else self.elsewhere or "cpu", self.device

    def is_contiguous(self):
        """In C order."""
        cdef Py_ssize_t dense = self.type.format.itemsize
        cdef int axis
        for axis in range(self.ndim - 1, -1, -1):
            if self.shape[axis] > 1 and self.strides[axis] != dense:
                return self.count() == 0
            dense *= self.shape[axis]
        return True

    @property
    def pointer(self):
        return <uintptr_t>self.data

    @property
    def stream_handle(self):
        return <uintptr_t>self.stream

    cdef size_t count(self) noexcept:
        cdef size_t count = 1
        cdef int axis
        for axis in range(self.ndim):
            count *= self.shape[axis]
        return count


@cython.no_gc
cdef class BuiltView(View):
    """A view that holds its own shape and strides."""

    cdef int set_rank(self, Py_ssize_t ndim) except -1:
        if not 0 <= ndim <= MAX_DIMS:
            raise ValueError(f"The array has {ndim} axes, and the limit is {MAX_DIMS}. Reshape it.")
        self.ndim, self.shape, self.strides = ndim, self.own_shape, self.own_strides
        return 0


def view_at(
    owner, uintptr_t pointer, NativeType type, shape, strides, place, bint writable, uintptr_t stream=0
):
    """A view for adapters that are written in Python. `strides` are in bytes."""
    cdef BuiltView view = BuiltView.__new__(BuiltView)
    cdef int axis
    view.set_rank(len(shape))
    for axis in range(view.ndim):
        view.own_shape[axis], view.own_strides[axis] = shape[axis], strides[axis]
    view.owner, view.data, view.type, view.writable = owner, <char*>pointer, type, writable
    kind, view.device = place
    view.on_cuda, view.elsewhere = kind == "cuda", None if kind in ("cpu", "cuda") else kind
    view.stream = <void*>stream
    return view


cpdef int check_served(str kind) except -1:
    if kind != "cpu" and kind != "cuda":
        raise ValueError(f"Cannot convert an array on the {kind} device. Move it to the CPU or to CUDA.")
    return 0


cpdef NativeType element_type(descriptor):
    """The type of an array whose `dtype` is `descriptor`."""
    try:
        return dtype(descriptor)
    except (TypeError, ValueError):
        raise TypeError(f"Cannot convert elements of type {descriptor}. Pass fixed-width numbers.") from None


def need_copy(copy, reason):
    if copy is False:
        raise ValueError(f"copy=False, but {reason}. Pass copy=None to allow a copy.")


cdef class Library:
    """An adapter to one array library. The defaults suit a library that is like NumPy."""

    def __init__(self, name):
        self.name, self.dtypes = name, {}

    cpdef find_dtype(self, NativeType type):
        """The library's dtype object for `type`. Without one it gives None or raises `ValueError`."""
        return translate(type, "numpy")

    cpdef dtype_for(self, NativeType type):
        """`find_dtype`, remembered. None where there is none."""
        found = self.dtypes.get(type)
        if found is None:
            try:
                found = self.dtypes[type] = self.find_dtype(type)
            except ValueError:
                pass
        return found

    cpdef bint has(self, NativeType type) except -1:
        """Whether the library has arrays of this type."""
        return self.dtype_for(type) is not None

    def lacks(self, NativeType type):
        """The error for a type that the library does not have."""
        return TypeError(
            f"{self.name} has no {type.name} arrays. Use encode for the codes, or round for the values."
        )

    cpdef View locate(self, x):
        """x's own memory, on whatever device."""
        raise NotImplementedError

    def place(self, x):
        """The kind and ordinal of x's device."""
        return self.locate(x).place()

    cpdef View view(self, x):
        """Memory that a backend can read x's values from."""
        cdef View view = self.locate(x)
        if view.elsewhere is not None:
            check_served(view.elsewhere)
        return view

    cpdef View view_out(self, out):
        """The memory of an array that the caller passed to be written."""
        return self.view(out)

    cpdef empty(self, x, NativeType type, tuple shape):
        """A new array on x's device: C-contiguous of `shape`, or with None x's shape in any axis order."""
        raise NotImplementedError

    cpdef finish(self, result, bint is_new):
        """What the caller gets once `result` has been written."""
        return result

    cpdef bint intercepts(self, x, out) except -1:
        """Whether a conversion is more than reading and writing memory, and so goes to `convert`."""
        return False

    def convert(self, call, x, out):
        raise NotImplementedError

    def copy(self, x):
        """A C-contiguous, writable copy on x's device."""
        return x.copy(order="C")

    def pad(self, x, count, axis):
        """A C-contiguous copy with `count` more elements along `axis`, whose bits are zero."""
        shape = (*x.shape[:axis], x.shape[axis] + count, *x.shape[axis + 1:])
        padded = self.empty(x, self.view(x).type, shape)
        padded.view("u1").fill(0)
        padded[tuple(map(slice, x.shape))] = x
        return padded

    # `copy` below is as in `as_numpy`. On the CPU, memory goes between libraries by way of NumPy.

    def to_numpy(self, x, copy):
        """x's values, sharing its memory where possible, and read-only if that is."""
        raise NotImplementedError

    def from_numpy(self, array, copy):
        raise NotImplementedError

    def exportable(self, x, copy):
        """x, in a form whose `__dlpack__` works and gives the right values."""
        return x

    def from_device(self, Library source, x, copy):
        raise NotImplementedError


cdef class NumPy(Library):
    cpdef View locate(self, x):
        cdef cnp.ndarray array = x
        cdef View view = View.__new__(View)
        if type(x) is not cnp.ndarray and "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
            raise TypeError("A masked array would lose its mask. Pass its .filled(value) or its .data.")
        view.type = element_type(array.descr)
        view.owner, view.data, view.ndim = x, <char*>cnp.PyArray_DATA(array), cnp.PyArray_NDIM(array)
        view.shape = <Py_ssize_t*>cnp.PyArray_DIMS(array)
        view.strides = <Py_ssize_t*>cnp.PyArray_STRIDES(array)
        view.writable, view.swapped = cnp.PyArray_ISWRITEABLE(array), cnp.PyArray_ISBYTESWAPPED(array)
        return view

    cpdef empty(self, x, NativeType type, tuple shape):
        cdef cnp.dtype descriptor = self.dtype_for(type)
        cdef cnp.npy_intp[MAX_DIMS] sizes
        cdef int axis
        for axis, size in enumerate(shape[:MAX_DIMS] if shape else ()):
            sizes[axis] = size
        Py_INCREF(descriptor)
        if shape is None:
            return PyArray_NewLikeArray(x, cnp.NPY_KEEPORDER, descriptor, False)
        return PyArray_Empty(len(shape), sizes, descriptor, False)

    def to_numpy(self, x, copy):
        self.view(x)
        return x

    def from_numpy(self, array, copy):
        return array.copy() if copy else array


cdef Library numpy_library = NumPy(f"NumPy with ml_dtypes {ml_dtypes.__version__}")
NUMPY = numpy_library
cdef dict libraries_by_class = {}


cdef Library find_library(x):
    for package, array_class, adapter in ADAPTERS:
        # No array exists before its package has been imported.
        if isinstance(x, getattr(sys.modules.get(package), array_class, ())):
            return importlib.import_module(adapter).LIBRARY
    if isinstance(x, View) or hasattr(x.__class__, "__dlpack__"):
        return importlib.import_module("dtypes._libraries.other_arrays").LIBRARY
    return None


cpdef Library library_of(x):
    """None for anything that is not an array."""
    if cnp.PyArray_Check(x):
        return numpy_library
    found = libraries_by_class.get(type(x), False)
    if found is False:
        if len(libraries_by_class) >= 256:  # classes that are made at run time must not pile up
            libraries_by_class.clear()
        found = libraries_by_class[type(x)] = find_library(x)
    return found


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


def addresses(View view):
    """The view's memory as a NumPy array of raw items, which keeps the view alive."""
    return np.asarray(SimpleNamespace(owner=view, __array_interface__={
        "version": 3,
        "data": (view.pointer, not view.writable),
        "typestr": f"V{view.type.format.itemsize}",
        "shape": view.sizes(),
        "strides": view.steps(),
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
