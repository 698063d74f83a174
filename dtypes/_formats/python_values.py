"""Python numbers and lists as arrays, without the extra rounding that `np.asarray` gives mixed numbers."""

import math
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOAT64_BITS, _MOST_AXES = 53, 64
_UNMASKED = frozenset({int, float, np.ndarray})
_FLAT = (str, bytes, bytearray, memoryview, range)
_USER_DEFINED = 2  # a dtype's `isbuiltin`


def refuse_masks(x: Any) -> None:
    """NumPy would hand over the values that a mask hides, at any depth of a list."""
    if not (masked := sys.modules.get("numpy.ma")):
        return
    items = x if type(x) is list else [x]
    for _ in range(_MOST_AXES + 1):
        if _UNMASKED.issuperset(map(type, items)):
            return
        # Dask hands NumPy the bare values, and knows of a mask only once it has computed them.
        known = [item.compute() if hasattr(item, "__dask_graph__") else item for item in items]
        if any(isinstance(item, masked.MaskedArray) for item in known):
            raise TypeError(
                "A masked array would lose its mask. Pass numpy.ma.filled(x, value), or its .data."
            )
        lists = {
            id(item): item for item in items if isinstance(item, Sequence) and not isinstance(item, _FLAT)
        }
        items = [*chain.from_iterable(lists.values())]


def as_unmasked(x: object, copy: bool | None = None) -> NDArray[Any]:
    refuse_masks(x)
    array = np.array(x, copy=copy, subok=True)
    if type(array) is np.ndarray:
        return array
    refuse_masks(array)  # as a netCDF variable gives
    return np.asarray(array)


def _as_objects(x: Any) -> NDArray[Any]:
    """A table would first bring its columns to one type."""
    if hasattr(x, "iloc"):
        x = x.astype(object)
    elif hasattr(x, "columns"):
        return np.stack(
            [np.asarray(x[name]) for name in getattr(x, "column_names", x.columns)], 1, dtype=object
        )
    return np.asarray(x, dtype=object)


def as_values(x: object) -> NDArray[Any]:
    """An exact array of x. It holds objects where no NumPy type has all of x's numbers."""
    array = as_unmasked(x)
    if array.ndim and array.dtype.isbuiltin == _USER_DEFINED:
        # ml_dtypes lets a narrow type absorb neighbours that it cannot hold, as FP4 does int8.
        wide = np.asarray(x, np.float64)
        return array if np.array_equal(array.astype(np.float64), wide, equal_nan=True) else wide
    may_be_rounded = array.dtype == np.float64 and array.ndim and (np.abs(array) >= 2**_FLOAT64_BITS).any()
    if array.dtype == object or may_be_rounded:
        numbers = [_as_number(item) for item in _as_objects(x).flat]
        if array.dtype == object or not all(isinstance(n, float) or _fits_float64(n) for n in numbers):
            return np.array(numbers, object).reshape(array.shape)
    return array


def _as_number(item: Any) -> float:
    refuse_masks(item)
    number = item.item() if getattr(item, "ndim", None) == 0 else item
    if not isinstance(number, int | float):
        raise TypeError(f"Cannot convert a {type(item).__name__}. Pass an array, a real number or a list.")
    return number


def as_codes(codes: object) -> NDArray[Any]:
    if isinstance(codes, bytes):
        return np.frombuffer(codes, np.uint8)
    array = as_values(codes)
    if array.dtype == object and all(isinstance(item, int) for item in array.flat):
        if not all(0 <= item < 2**64 for item in array.flat):
            raise ValueError("A code is negative or wider than 64 bits. Pass unsigned codes.")
        return array.astype(np.uint64)
    return array if array.size else array.astype(np.uint8)


def rounded_to_odd(objects: NDArray[Any]) -> NDArray[np.float64]:
    """float64 values that round like these numbers into any type narrower than 64 bits."""
    return np.array([_to_odd(item) for item in objects.flat]).reshape(objects.shape)


def single_number(item: Any, for_float64: bool) -> Any:
    """A number that NumPy can hold, and that rounds like `item` into a 64-bit type."""
    if not isinstance(item, int) or -(2**63) <= item < 2**64:
        return item
    if for_float64 and not _fits_float64(item):
        raise ValueError(
            f"Cannot round an integer of {item.bit_length()} bits to float64: the limit is 64. Use float()."
        )
    return _to_odd(item)


def _fits_float64(item: int) -> bool:
    return _to_odd(item) == item


def _to_odd(item: float) -> float:
    if not isinstance(item, int):
        return item
    magnitude = abs(item)
    dropped = max(0, magnitude.bit_length() - _FLOAT64_BITS)
    kept = magnitude >> dropped | (magnitude % (1 << dropped) != 0)
    value = sys.float_info.max if magnitude >= 2**1024 else math.ldexp(kept, dropped)
    return -value if item < 0 else value
