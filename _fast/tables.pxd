from dtypes._fast.plan cimport Plan


cdef void use_tables(Plan*, size_t count) noexcept nogil
