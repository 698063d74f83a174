from dtypes._fast.format cimport NativeType


cpdef NativeType dtype(spec, system=*)
