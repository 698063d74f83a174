from dtypes._fast.backend cimport Comparison, Scaled
from dtypes._fast.scaling cimport Errors
from dtypes._fast.views cimport View


cdef int compare(const Comparison*, View x, View approximation, Scaled q, Errors*) except -1
