from dtypes._fast.format cimport NativeType
from dtypes._fast.library cimport Library
from dtypes._fast.views cimport View


cdef View checked_out(out, Library library, View x, str name, NativeType type, tuple shape)
