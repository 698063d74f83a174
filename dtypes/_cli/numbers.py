"""A number as it was typed, so that each format rounds it once, and not by way of float64."""

import math
import re
from fractions import Fraction
from typing import NamedTuple

import dtypes as dt
from dtypes._conversion import Rounding

_HEX = re.compile(r"([+-]?)0x([\da-f]+)\.?([\da-f]*)(?:p([+-]?\d+))?")


class Number(NamedTuple):
    exact: Fraction | None  # None for Inf and NaN
    nearest: float

    def stand_in(self, t: dt.Type, rounding: Rounding) -> float:
        """A Python number that rounds into `t` as this one does."""
        exact, nearest = self
        if exact is None or exact == nearest:
            return nearest
        if t.kind == "int" and abs(exact) >= 2**50:  # too few fraction bits are left in a float64
            whole = math.floor(exact)
            return whole if whole == exact else _choose(exact, whole, whole + 1, whole % 2 == 1, rounding)
        low, high = sorted((nearest, math.nextafter(nearest, math.inf if exact > nearest else -math.inf)))
        low_is_odd = dt.encode(low, dt.float64) % 2 == 1
        # Rounding to odd keeps every later rounding to fewer bits exact.
        return _choose(exact, low, high, low_is_odd, rounding if t is dt.float64 else "to_odd")


def read_number(typed: str) -> Number:
    text = typed.strip().lower().replace("−", "-")
    if text.lstrip("+-") in ("inf", "infinity", "nan"):
        return Number(None, float(text))
    # A long exponent is caught first, since its power of ten would take minutes to work out.
    is_huge = re.search(
        r"p[+-]?0*[1-9]\d{4}" if "0x" in text else r"e[+-]?0*[1-9]\d{4}", text.replace("_", "")
    )
    try:
        exact = Fraction(2**1024) if is_huge else _fraction(text)
    except (ValueError, ZeroDivisionError):
        raise ValueError(
            f"{typed.strip()!r} is not a number. Write it as 0.1, -1e-3, 1/3, 0x1.8p3 or inf."
        ) from None
    if exact and not Fraction(1, 2**1075) <= abs(exact) < 2**1024 - 2**970:
        raise ValueError(f"{typed.strip()} is outside the range of float64, and so of every format.")
    return Number(exact, math.copysign(float(exact), -1 if text.startswith("-") else 1))


def _fraction(text: str) -> Fraction:
    if not (parts := _HEX.fullmatch(text)):
        return Fraction(text)
    sign, whole, fraction, exponent = parts.groups()
    return int(sign + whole + fraction, 16) * Fraction(2) ** (int(exponent or 0) - 4 * len(fraction))


def _choose(exact: Fraction, low: float, high: float, low_is_odd: bool, rounding: Rounding) -> float:
    """Round a number that lies strictly between two neighbours."""
    edge = 2**1024  # where the next value after the largest would be
    middle = (Fraction(max(low, -edge)) + Fraction(min(high, edge))) / 2
    goes_up = {
        "nearest_even": exact > middle or (exact == middle and low_is_odd),
        "nearest_away": exact > middle or (exact == middle and exact > 0),
        "toward_zero": exact < 0,
        "toward_positive": True,
        "toward_negative": False,
        "to_odd": not low_is_odd,
    }
    return high if goes_up[rounding] else low
