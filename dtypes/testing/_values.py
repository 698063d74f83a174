"""The values of a type, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dtypes as dt

_MAX_LISTED_BITS = 24


def real_type(spec: object) -> dt.Type:
    t = dt.dtype(spec)
    if t.kind == "complex" or t is dt.int31:
        raise TypeError(f"{t} has no values to test with. Use a float format or a convertible integer type.")
    return t


def from_codes(codes: Sequence[int] | NDArray[Any], t: dt.Type) -> NDArray[Any]:
    """Values in NumPy's own type for `t`, which keeps NaN payloads, or else in a wider one."""
    array = np.asarray(codes, f"u{t.itemsize}")
    try:
        return np.asarray(array.view(dt.translate(t, to="numpy")))
    except ValueError:
        return np.asarray(dt.decode(array, t))


def sign_bit(t: dt.Type) -> int:
    return t.signed << (t.bits - 1)


def max_code(t: dt.Type) -> int:
    return int(dt.encode(t.max, t) if t.kind == "float" else t.max)


def special_codes(t: dt.Type) -> list[int]:
    """In order of magnitude within each sign, so that a failing example shrinks toward zero."""
    top = max_code(t)
    if t.kind != "float":
        numbers = (0, 1, top - 1, top, -1, int(t.min) + 1, int(t.min))
        return list(dict.fromkeys(n % 2**t.bits for n in numbers if t.min <= n <= t.max))
    normal, one = dt.encode(t.smallest_normal, t), dt.encode(1.0, t, saturate=True)
    all_ones = 2 ** (t.bits - t.signed) - 1
    magnitudes = {0, 1, normal - 1, normal, one - 1, one, one + 1, top, top + 1, top + 2, all_ones}
    if t.has_nan:
        magnitudes.add(dt.encode(np.nan, t) & all_ones)
    codes = sorted(code for code in magnitudes if 0 <= code <= all_ones)
    return codes + [code | sign_bit(t) for code in codes if t.signed]


def all_values(type: object) -> NDArray[Any]:
    """The value of every code, in the order of the codes, Inf and NaN included.

    The array has NumPy's type for `type` or, where there is none, the type that `decode` gives.
    """
    t = real_type(type)
    if t.bits > _MAX_LISTED_BITS:
        raise ValueError(
            f"{t} has 2**{t.bits} codes, and all_values lists at most 2**{_MAX_LISTED_BITS}. "
            "Use special_values, or the values strategy."
        )
    return from_codes(np.arange(2**t.bits, dtype=f"u{t.itemsize}"), t)


def special_values(type: object) -> NDArray[Any]:
    """The values at which code tends to break, in an array typed like that of `all_values`.

    For a float format these are, in both signs and as far as it has them: zero, the smallest and largest
    subnormals, the smallest normal, one and its neighbours, `max`, Inf, and the first, the usual and the
    last NaN. For an integer type: 0, ±1, and the two values at each end of the range.
    """
    t = real_type(type)
    return from_codes(special_codes(t), t)
