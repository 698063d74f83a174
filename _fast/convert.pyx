"""One conversion, from its arguments to its result: checks, types, shapes and errors."""

from dtypes._fast.backend cimport *
from dtypes._fast.format cimport Kind, NativeType
from dtypes._fast.keywords cimport convertible, element_name, flag_of, key_of, rounding_of, unsigned_of
from dtypes._fast.library cimport Library, library_of
from dtypes._fast.lookup cimport dtype
from dtypes._fast.overlap cimport check_overlap, is_same_memory
from dtypes._fast.plan cimport NAN_TO_CODE, NAN_TO_VALUE, Options, default_options, holds_all
from dtypes._fast.processor cimport enter_default_float_mode, restore_float_mode
from dtypes._fast.repeats cimport Key, make_key, remember, repeat
from dtypes._fast.rows cimport Rows, packed_rows, packed_size
from dtypes._fast.rule cimport Rounding, Saturation
from dtypes._fast.views cimport View

from functools import cache

import numpy as np

from dtypes._fast.numpy_arrays import NUMPY
from dtypes._fast.views import addresses
from dtypes._python_values import as_codes, as_values, rounded_to_odd, single_number
from dtypes._types import TYPES

OPERATIONS = {
    "cast": CAST, "round": ROUND_VALUES, "is_exact": IS_EXACT, "encode": ENCODE, "decode": DECODE_CODES
}

cdef NativeType BOOL = TYPES["bool"], UINT8 = TYPES["uint8"]
cdef NativeType FLOAT32 = TYPES["float32"], FLOAT64 = TYPES["float64"]
cdef object ZERO = 0
cdef dict UNSIGNED = {size: TYPES[f"uint{8 * size}"] for size in (1, 2, 4, 8)}
cdef dict SIGNED = {size: TYPES[f"int{8 * size}"] for size in (1, 2, 4, 8)}


cdef NativeType rounded_type(NativeType own, NativeType target):
    """The type in which `round` returns values of `target`."""
    if own is not BOOL and holds_all(&own.format, &target.format):
        return own
    if holds_all(&FLOAT32.format, &target.format):
        return FLOAT32
    if holds_all(&FLOAT64.format, &target.format):
        return FLOAT64
    raise TypeError(f"Neither {own.name} nor float64 holds every value of {target.name}. Use cast.")


cdef NativeType decoded_type(NativeType source):
    if source.format.kind == Kind.floating:
        return FLOAT64 if source is FLOAT64 else FLOAT32
    return (SIGNED if source.format.is_signed else UNSIGNED)[source.format.itemsize]


cdef NativeType result_type(Operation operation, NativeType source, NativeType target, bint packed):
    if operation == ROUND_VALUES:
        return rounded_type(source, target)
    if operation == ENCODE:
        return UINT8 if packed else UNSIGNED[target.format.itemsize]
    return BOOL if operation == IS_EXACT else target


cdef double as_double(number) except? -1:
    """One that rounds like the number, whatever its size and the caller's flags."""
    return convert(CAST, single_number(number, False), FLOAT64, "to_odd", False, None, None, 0, None)


cdef int set_nan(Options* options, nan, NativeType target, rounding, saturate) except -1:
    if not isinstance(nan, (int, float, np.generic)) or isinstance(nan, (str, bytes)):
        raise TypeError(f"nan={nan!r} is not a number.")
    if nan != nan and not target.format.has_nan:
        raise ValueError(f"nan={nan!r} is no replacement, as {target.name} has no NaN. Pass nan=0.0.")
    if options.rounding == Rounding.stochastic:
        is_exact = convert(IS_EXACT, nan, target, "nearest_even", False, None, None, 0, None)
        if not is_exact and abs(as_double(nan)) < 1e308:
            if target is FLOAT64:
                raise ValueError(f"nan={nan!r} cannot be rounded to float64 at random. Pass a float.")
            options.nan, options.nan_value = NAN_TO_VALUE, as_double(nan)
            return 0
    options.nan = NAN_TO_CODE
    options.nan_code = int(convert(ENCODE, nan, target, rounding, saturate, None, 0, 0, None))
    return 0


cdef tuple plan_unpacking(Conversion* call, View codes, NativeType source, length):
    """The shape of the values in packed `codes`."""
    cdef int bits = source.format.bits
    if codes.type is not UINT8:
        raise TypeError(f"Packed codes are uint8, not {codes.type.name}.")
    if codes.ndim == 0:
        raise ValueError("Packed codes need an axis of bytes. Pass an array or a list.")
    *outer, row_bytes = codes.sizes()
    length = row_bytes * 8 // bits if length is None else unsigned_of(length, "length")
    if (length * bits + 7) // 8 != row_bytes:
        raise ValueError(
            f"A row of {length} {source.name} values packs into {(length * bits + 7) // 8} bytes, "
            f"but the rows have {row_bytes}. Check the type and length."
        )
    call.source_rows = packed_rows(length, bits)
    call.count = call.count // row_bytes * length if row_bytes else 0
    return (*outer, length)


cdef tuple plan_packing(Conversion* call, View x):
    """The shape of x's packed codes. A 0-d array is one row of one value."""
    *outer, length = x.sizes() or (1,)
    call.result_rows = packed_rows(length, call.target.bits)
    return (*outer, packed_size(length, call.target.bits))


cpdef int check_library(Library library, out) except -1:
    if library_of(out) is not library:
        raise TypeError(f"out is a {out.__class__.__name__}. It must be an array of the same library as x.")
    return 0


def check_fit(tuple given, tuple needed):
    """Compares the type, shape and device of `out` with the result's."""
    for what, own, result in zip(("type", "shape", "device"), given, needed):
        if own != result:
            error = TypeError if what == "type" else ValueError
            raise error(f"out has {what} {own}, but the result has {what} {result}.")


cdef str device_name(View view):
    return f"cuda:{view.device}" if view.on_cuda else "cpu"


cdef View checked_out(out, Library library, View x, str name, NativeType type, tuple shape):
    check_library(library, out)
    cdef View view = library.view_out(out)
    if view.type is not type or view.sizes() != shape or device_name(view) != device_name(x):
        check_fit((view.type, view.sizes(), device_name(view)), (type, shape, device_name(x)))
    if not view.writable:
        raise ValueError("out is read-only. Pass a writable array, or leave out out.")
    if view.count():
        check_overlap(x, view, name)
    return view


cdef bint is_broadcast(View x) noexcept:
    cdef int axis
    for axis in range(x.ndim):
        if x.strides[axis] == 0 and x.shape[axis] > 1:
            return True
    return False


cdef integer_at(View x, Py_ssize_t index):
    item = addresses(x).flat[index].tobytes()
    return np.frombuffer(item[::-1] if x.swapped else item, NUMPY.dtype_for(x.type))[0]


cdef rejection(
    Backend backend, const Conversion* call, View x, NativeType source, NativeType target, tuple shape
):
    """The error for the first element that cannot be converted."""
    cdef Conversion with_nan = call[0]
    cdef Py_ssize_t index = backend.first_rejected(call, x)
    if not call.source_rows.bits:
        shape = x.sizes()
    if index < 0:
        return ValueError("x changed while it was being converted. Do not write to it from another thread.")
    if call.operation == DECODE_CODES:
        with_nan.options.nan = NAN_TO_CODE
        if backend.first_rejected(&with_nan, x) == index:
            code = "" if x.on_cuda else f" ({integer_at(x, index)})"
            return ValueError(
                f"{element_name('codes', index, shape)}{code} is not a code of {source.name}, "
                f"whose codes are 0 to {(<object>1 << source.format.bits) - 1}. "
                "Pass unsigned codes, with packed=True if packed."
            )
    return ValueError(
        f"{element_name('codes' if call.operation == DECODE_CODES else 'x', index, shape)} is NaN, "
        f"and {target.name} has no NaN. Pass nan=0.0 to replace it."
    )


@cache
def call_class():
    """Its module imports this one, and an import statement in each call would take a microsecond."""
    from dtypes._libraries.call import Call
    return Call


def convert(
    int operation, x, to, rounding, saturate, nan, seed, offset, out, packed=False, source=None, length=None,
    bint in_memory=False, /
):
    """Runs any of the public conversion functions. `source` and `length` are `decode`'s.

    An adapter that has intercepted a call comes back with `in_memory`.
    """
    cdef Key key
    cdef bint is_plain = (
        out is None and packed is False and length is None and seed is None and offset is ZERO
    )
    cdef bint repeats = is_plain and make_key(&key, operation, x, to, source, rounding, saturate, nan)
    if repeats and (repeated := repeat(&key, x)) is not None:
        return repeated

    cdef Library library = library_of(x)
    cdef NativeType source_type = None
    if operation == DECODE_CODES:
        source_type = convertible(dtype(source), False)
    cdef NativeType target = decoded_type(source_type) if to is None and source_type else dtype(to)
    convertible(target, True)
    if library is None:
        # NumPy's and Python's own conversions obey the caller's flush-to-zero flags.
        float_mode = enter_default_float_mode()
        try:
            return convert_python_values(
                operation, x, target, rounding, saturate, nan, seed, offset, out, packed, source_type, length
            )
        finally:
            restore_float_mode(float_mode)
    if not in_memory and library.intercepts(x, out):
        fields = operation, target, rounding, saturate, nan, seed, offset, packed, source_type, length
        return library.convert(call_class()(*fields), x, out)

    cdef View view = library.view(x)
    if operation != DECODE_CODES:
        source_type = convertible(view.type, False)
    elif view.type.format.kind != Kind.integer:
        raise TypeError(f"Codes are integers, not {view.type.name}. Use cast for values.")
    cdef bint packs = flag_of(packed, "packed")
    cdef NativeType result = result_type(<Operation>operation, source_type, target, packs)
    if not library.has(result):
        raise library.lacks(result)

    cdef Conversion call
    call.operation, call.count = <Operation>operation, view.count()
    call.stored, call.source = &view.type.format, &source_type.format
    call.target, call.result = &target.format, &result.format
    call.options = default_options()
    call.options.rounding = <Rounding>rounding_of(rounding)
    call.options.saturation = Saturation.all if flag_of(saturate, "saturate") else Saturation.none
    call.key, call.offset = key_of(seed, call.options.rounding), unsigned_of(offset, "offset")
    call.has_seed = seed is not None
    if nan is not None:
        set_nan(&call.options, nan, target, rounding, saturate)

    cdef tuple shape = None
    call.source_rows = call.result_rows = Rows(0, 0)
    if packs and operation == ENCODE:
        shape = plan_packing(&call, view)
    elif packs:
        shape = plan_unpacking(&call, view, source_type, length)
    elif length is not None:
        raise ValueError(f"length={length!r} is for packed codes. Pass packed=True, or leave it out.")
    elif out is not None or call.options.rounding == Rounding.stochastic or is_broadcast(view):
        shape = view.sizes()

    cdef View out_view
    if out is None:
        out = library.empty(x, result, shape)
        out_view = library.view_new(out)
        out_view.is_new = True
    else:
        out_view = checked_out(out, library, view, "x", result, shape)

    cdef Backend backend = backend_of(view)
    if call.count:
        # In place, a rejected element must be found before anything is written.
        if is_same_memory(view, out_view) and backend.first_rejected(&call, view) >= 0:
            raise rejection(backend, &call, view, source_type, target, shape)
        if backend.convert(&call, view, out_view):
            if not out_view.is_new:
                library.finish(out, False)
            raise rejection(backend, &call, view, source_type, target, shape)
    if repeats and call.options.rounding != Rounding.stochastic:
        remember(&key, &call, out)
    return library.finish(out, out_view.is_new)


cdef convert_python_values(
    int operation, x, NativeType target, rounding, saturate, nan, seed, offset, out, packed, source, length
):
    """Numbers, NumPy scalars and lists, through NumPy."""
    array = as_codes(x) if operation == DECODE_CODES else as_values(x)
    if operation == DECODE_CODES and packed:
        array = convert(operation, array, None, "nearest_even", False, None, None, 0, None, False, UINT8)
    elif array.dtype == object and target.format.bits < 64:
        array = rounded_to_odd(array)
    elif array.dtype == object:
        if operation != IS_EXACT:
            # Only a call on the whole array can say where a NaN is.
            convert(CAST, rounded_to_odd(array), target, "nearest_even", False, nan, None, 0, None)
        # No one type holds these numbers and rounds like them, so each goes alone.
        array = np.array([
            convert(
                IS_EXACT if operation == IS_EXACT else CAST, single_number(item, target is FLOAT64), target,
                rounding, saturate, nan, seed, (unsigned_of(offset, "offset") + index) % 2**64, None,
            )
            for index, item in enumerate(array.flat)
        ]).reshape(array.shape)
        if operation == IS_EXACT:
            # Only the verdicts go on, as numbers that uint1 holds or does not.
            array, target = np.where(array, 0, 2), TYPES["uint1"]
    result = convert(
        operation, array, target, rounding, saturate, nan, seed, offset, out, packed, source, length
    )
    if result.ndim or out is not None:
        return result
    return result[()] if operation == CAST or isinstance(x, np.generic) else result.item()
