from dtypes._fast.format cimport NativeType


cdef enum:
    MAX_DIMS = 64


cdef class View:
    cdef char* data
    cdef int ndim
    cdef const Py_ssize_t* shape
    cdef const Py_ssize_t* strides  # in bytes
    cdef readonly NativeType type
    cdef readonly bint writable
    cdef bint swapped, is_new
    cdef readonly bint on_cuda
    cdef int device  # the CUDA ordinal
    cdef void* stream  # the caller's current stream on that device
    cdef object owner  # keeps the memory, `shape` and `strides` alive

    cpdef tuple sizes(self)
    cdef size_t count(self) noexcept


cdef class Library:
    cdef readonly str name

    cpdef View view(self, x)
    cpdef bint has(self, NativeType type) except -1
    cpdef empty(self, x, NativeType type, tuple shape)
    cpdef finish(self, result, bint is_new)


cdef Library library_of(x)
cdef bint is_same_memory(View a, View b) noexcept
cdef int check_overlap(View x, View out) except -1
