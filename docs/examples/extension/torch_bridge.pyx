"""What a framework's binding does with dtypes: look up a vendor's code, and round values natively."""

cimport libdtypes as dt


cdef dt.Type type_from_torch(int scalar_type) except *:
    cdef dt.Type found = dt.type_of(scalar_type, dt.System.c10)
    if found == dt.Type.none:
        raise ValueError(f"c10::ScalarType {scalar_type} is not an element type.")
    return found


def cuda_type(int scalar_type):
    """The cudaDataType_t and the item size of a c10::ScalarType."""
    cdef dt.Type found = type_from_torch(scalar_type)
    cdef int code = dt.code_of(found, dt.System.cuda)
    if code == dt.no_number:
        raise ValueError(f"CUDA has no type for {dt.name_of(found).decode()}.")
    return code, dt.format_of(found).itemsize


def round_in_place(double[:] values, int scalar_type):
    """Round to the grid of a c10::ScalarType, saturating."""
    cdef dt.Type found = type_from_torch(scalar_type)
    cdef dt.Format to = dt.format_of(found)
    if not dt.can_encode(to):
        raise ValueError(f"Cannot round to {dt.name_of(found).decode()}.")
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            values[i] = dt.round(values[i], to, dt.Rounding.nearest_even, True)
