from dtypes._fast.arrays cimport Library, View
from dtypes._fast.format cimport NativeType


cdef View checked_out(out, Library library, View x, NativeType type, tuple shape)
