from dtypes._fast.arrays cimport View
from dtypes._fast.backend cimport Scaled, Scaling


cdef bint quantize(const Scaling*, View x, Scaled q) except -1
