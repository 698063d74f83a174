from dtypes._fast.stages cimport Loops

cdef const Loops* loops
