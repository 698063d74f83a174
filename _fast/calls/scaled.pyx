"""Runs a call on a scaled format: from its arrays and keywords to a backend."""

from libc.stdint cimport uint32_t

from dtypes._fast.arrays.library cimport Library
from dtypes._fast.arrays.overlap cimport check_overlap
from dtypes._fast.arrays.views cimport View
from dtypes._fast.calls.adapters cimport library_of
from dtypes._fast.calls.constants cimport clipping_range
from dtypes._fast.calls.convert cimport checked_out
from dtypes._fast.calls.describe_scaled cimport check_broadcast, dequantized_type, restored_type, set_keywords
from dtypes._fast.calls.devices cimport backend_of
from dtypes._fast.calls.geometry cimport Geometry, Outline, geometry_of
from dtypes._fast.calls.keywords cimport element_name, key_of
from dtypes._fast.calls.parts cimport *
from dtypes._fast.cpu.values cimport first_non_finite
from dtypes._fast.plan.backend cimport DECODE_CODES, Backend, Comparison, Parts, Quantization
from dtypes._fast.plan.scaling cimport FLOAT_MAX, Errors
from dtypes._fast.types.format cimport NativeType
from dtypes._fast.types.lookup cimport dtype
from dtypes._fast.types.rule cimport Rounding

import math
from functools import cache

import numpy as np

from dtypes._fast.arrays.numpy_arrays import NUMPY
from dtypes._fast.arrays.views import addresses, view_at
from dtypes._fast.calls.convert import convert
from dtypes._fast.calls.describe_scaled import FakeQuantizing, Quantizing
from dtypes._formats.schemes import unpacked_shape
from dtypes._formats.types import TYPES

cdef NativeType UINT8 = TYPES["uint8"], FLOAT32 = TYPES["float32"], FLOAT64 = TYPES["float64"]


cdef importance_array(importance):
    try:
        importance = as_array(importance)
        described(importance, "importance")
    except TypeError as error:
        raise TypeError(f"importance is no array of real numbers. {error}") from None
    return importance


cdef near_one(importance):
    """In a unit that float32 holds. What is negative stays so."""
    exponent = math.frexp(importance.max())[1]
    if abs(exponent) < 60 and not importance.min() < 0:
        return importance
    with np.errstate(all="ignore"):
        return np.where(importance < 0, -1, np.ldexp(importance, -exponent))


cdef View checked_importance(importance, tuple shape):
    """Broadcast to `shape`."""
    cdef View view = view_of(importance, "importance")
    if view.on_cuda:
        raise ValueError("importance is on a GPU, and the search runs only on the CPU. Move it there.")
    if view.type is FLOAT64 and view.count():
        view = view_of(near_one(addresses(view).view(">f8" if view.swapped else "f8")))
    sizes = view.sizes()
    check_broadcast(sizes, shape)
    cdef Py_ssize_t index = first_non_finite(view, True)
    if index >= 0:
        raise ValueError(
            f"{element_name('importance', index, sizes)} is negative, NaN or Inf. Pass mean squares, or other weights."
        )
    strides = [0] * (len(shape) - view.ndim) + [step * (size > 1) for size, step in zip(sizes, view.steps())]
    cdef View spread = view_at(view, view.pointer, view.type, shape, strides, view.place(), False)
    spread.swapped = view.swapped
    return spread


@cache
def largest_product(NativeType to):
    return min(to.max, FLOAT_MAX)


cdef View new_view(list arrays, Library library, x, NativeType type, tuple shape):
    arrays.append(library.empty(x, type, shape))
    return library.view_new(arrays[len(arrays) - 1])


def quantize(
    bint is_fake, x, scheme, scale_type, axis, scale_rule, importance, amax, rounding, seed, offset,
    bint in_memory=False, /
):
    """The list of results, then unless the call is fake the form and the carrier of a `Quantized`."""
    x = as_array(x)
    cdef Library library = library_of(x)
    if importance is not None:
        importance = importance_array(importance)
    if not in_memory and library.intercepts(x, None):
        fields = scheme, scale_type, axis, scale_rule, importance, amax, rounding, seed, offset
        results = library.apply((FakeQuantizing if is_fake else Quantizing)._make(fields), x, None)
        if is_fake:
            return results, None, None
        form = Outline(scheme, described(x)[1], axis, scale_type).form
        return results, form, library.carrier(x, results[0 if scheme.ggml else 1])

    cdef View view = view_of(x)
    cdef Geometry geometry = geometry_of(scheme, view.sizes(), axis, scale_type, scale_rule, importance is not None)
    cdef Quantization call = geometry.call
    check_device(geometry, view)
    set_keywords(&call, scheme, amax, rounding, seed, offset)
    if seed is None and call.rounding == Rounding.stochastic:
        call.key = key_of(library.draw_seed())
    cdef View weights = None if importance is None else checked_importance(importance, geometry.shape)

    cdef Parts parts = Parts.__new__(Parts)
    cdef list kept = [], others = [] if is_fake else kept
    # Scales that nobody sees come from the quickest allocator.
    cdef Library holder = NUMPY if is_fake and not view.on_cuda else library
    if is_fake:
        parts.values = new_view(kept, library, x, restored_type(view.type), geometry.shape)
        call.limit = largest_product(parts.values.type)
    else:
        parts.codes = new_view(kept, library, x, UINT8, geometry.codes_shape)
    if not call.ggml:
        stored = codes_type(geometry.scale_type) if is_fake else scale_holder(holder, geometry.scale_type)
        parts.scales = new_view(others, holder, x, stored, geometry.scales_shape)
    if call.rule.has_zero_point:
        parts.zero_points = new_view(others, holder, x, geometry.zero_point_type, geometry.scales_shape)
    if call.rule.has_tensor_scale:
        parts.global_scale = new_view(others, holder, x, FLOAT32, ())
    cdef Backend backend = backend_of(view)
    if backend.quantize(&call, view, weights, parts):
        index = backend.first_non_finite(view)
        if index < 0:
            raise ValueError(
                f"The block that starts at {element_name('x', parts.overflow, geometry.shape)} needs a scale beyond "
                f"{scheme.scale_type}, in which {scheme.name} stores it. Scale x down, or use a scheme with more range."
            )
        raise ValueError(
            f"{element_name('x', index, geometry.shape)} is NaN or Inf, which would "
            f"ruin a scale of {scheme.name}. Replace it, or use blocks with E8M0 scales, as in the MX schemes."
        )
    return [library.finish(array, True) for array in kept], geometry.form, None


cdef Geometry stored_geometry(call, View codes):
    shape = unpacked_shape(codes.sizes(), call.scheme.packing, call.padding)
    return geometry_of(call.scheme, shape, call.axis, call.scale_type)


cdef bint is_intercepted(Library library, carrier, codes, tuple others, out) except -1:
    if carrier is not None or library.intercepts(codes, out):
        return True
    for part in others:
        if part is not None and library_of(part) is library and library.intercepts(part, None):
            return True
    return False


cdef dict geometries_by_form = {}


def dequantize_parts(describe, tuple state, to, out, /):
    """Of a `Quantized`. `describe` makes a call of it, which would show in a small one, and so is put off."""
    form, parts, carrier = state
    codes, others = parts[0], (<tuple>parts)[1:]
    cdef Library library = library_of(codes)
    if library is not None and is_intercepted(library, carrier, codes, others, out):
        return library.apply(describe(form, parts, carrier, to), codes, out)[0]
    cdef View view = view_of(codes, "codes")
    if (geometry := geometries_by_form.get(key := (form, view.sizes()))) is None:
        if len(geometries_by_form) >= 256:
            geometries_by_form.clear()
        geometry = geometries_by_form[key] = stored_geometry(describe(form, parts, None, to), view)
    return restore(library, geometry, codes, view, others, dtype(to), out)


def dequantize(call, codes, out, /):
    """In memory."""
    cdef View view = view_of(codes, "codes")
    return restore(library_of(codes), stored_geometry(call, view), codes, view, call[6:], call.to, out)


cdef restore(Library library, Geometry geometry, codes, View view, tuple others, NativeType to, out):
    cdef Parts parts = checked_parts(geometry, view, others)
    cdef NativeType target = dequantized_type(library, to)
    cdef View out_view
    cdef Quantization call = geometry.call
    call.limit = largest_product(target)
    cdef bint is_new = out is None
    if is_new:
        out = library.empty(codes, target, geometry.shape)
        out_view = library.view_new(out)
    else:
        out_view = checked_out(out, library, parts.codes, "q.codes", target, geometry.shape)
    if out_view.count():
        if not is_new:
            named = {"scales": parts.scales, "zero_points": parts.zero_points, "global_scale": parts.global_scale}
            for name, part in named.items():
                if part is not None:
                    check_overlap(part, out_view, f"q.{name}")
        backend_of(out_view).dequantize(&call, parts, out_view)
    return library.finish(out, is_new)


def largest_in(x, /, *_):
    cdef View view = view_of(x)
    cdef uint32_t bits = 0
    if view.count():
        backend_of(view).largest_magnitude(view, &bits)
    return bits


def amax(x, /):
    # A magnitude's bits are in its order, with NaN above all.
    bits = max(survey(largest_in, x, None, None))
    return convert(DECODE_CODES, bits, "float64", "nearest_even", False, None, None, 0, None, False, FLOAT32)


def compare(x, dequantizing, approximation, /):
    """The fields of an error report. With `dequantizing`, the approximation is codes."""
    cdef View view = view_of(x), other = view_of(approximation)
    cdef Parts parts = None
    cdef Geometry geometry
    cdef Quantization call
    cdef Comparison comparison
    cdef Errors errors = Errors(0, 0, 0, 0, 0)
    if dequantizing is not None:
        geometry = stored_geometry(dequantizing, other)
        parts, call, shape = checked_parts(geometry, other, dequantizing[6:]), geometry.call, geometry.shape
        call.limit = FLOAT_MAX
        comparison = Comparison(&call, geometry.constants.clips_below, geometry.constants.clips_above)
    else:
        shape = other.sizes()
        comparison.quantization = NULL
        comparison.low, comparison.high = clipping_range(other.type)
    if view.sizes() != shape:
        raise ValueError(f"x has shape {view.sizes()}, but its approximation has shape {shape}.")
    check_same_device(view, other, "x and its approximation")
    if view.count():
        backend_of(view).compare(&comparison, view, other if parts is None else None, parts, &errors)
    return view.count(), errors.signal, errors.noise, errors.max_error, int(errors.clipped), int(errors.flushed)


def survey(measure, x, call, other, /):
    x = as_array(x)
    return library_of(x).survey(measure, x, call, other)
