"""Python numbers and lists as arrays, without the extra rounding that `np.asarray` gives large integers."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOAT64_BITS = 53


def as_values(x: object) -> NDArray[Any]:
    """An exact array of x. It holds objects where no NumPy type has all of x's numbers."""
    array = np.asarray(x)
    if array.dtype == np.float64 and array.ndim and (np.abs(array) >= 2**_FLOAT64_BITS).any():
        objects = np.asarray(x, dtype=object)
        if any(isinstance(item, int | np.integer) and not _fits_float64(item) for item in objects.flat):
            return objects
    if array.dtype == object:
        for item in array.flat:
            if not isinstance(item, int | float | np.number):
                raise TypeError(f"Cannot convert a {type(item).__name__}. Pass an array, a number or a list.")
    return array


def as_codes(codes: object) -> NDArray[Any]:
    if isinstance(codes, bytes):
        return np.frombuffer(codes, np.uint8)
    array = as_values(codes)
    if array.dtype == object and all(isinstance(item, int | np.integer) for item in array.flat):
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


def _fits_float64(item: Any) -> bool:
    return _to_odd(item) == int(item)


def _to_odd(item: Any) -> float:
    if not isinstance(item, int | np.integer):
        return float(item)
    magnitude = abs(int(item))
    dropped = max(0, magnitude.bit_length() - _FLOAT64_BITS)
    kept = magnitude >> dropped | (magnitude % (1 << dropped) != 0)
    value = sys.float_info.max if magnitude >= 2**1024 else math.ldexp(kept, dropped)
    return -value if item < 0 else value
