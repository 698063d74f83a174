from dtypes._fast.arrays cimport View
from dtypes._fast.backend cimport Comparison, Scaled
from dtypes._fast.scaling cimport Errors


cdef int compare(const Comparison*, View x, View approximation, Scaled q, Errors*) except -1
