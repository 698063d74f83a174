from dtypes._fast.backend cimport Scaled, Scaling
from dtypes._fast.views cimport View


cdef bint quantize(const Scaling*, View x, Scaled q) except -1
