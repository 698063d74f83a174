"""What most tests share: the lists of types, the oracle applied to whole arrays, and a fresh interpreter."""

import math
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import oracle
import pytest

import dtypes as dt

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")

MODES = (
    "nearest_even",
    "nearest_away",
    "toward_zero",
    "toward_positive",
    "toward_negative",
    "to_odd",
    "stochastic",
)


def numpy_type(t):
    scalar = getattr(ml_dtypes, t.name, None) or getattr(np, t.name, None)
    return scalar and np.dtype(scalar)


BUILT_IN = [t for t in vars(dt).values() if isinstance(t, dt.Type)]
TARGETS = [t for t in BUILT_IN if t.kind in ("float", "int") and t is not dt.int31]
FLOATS = [t for t in TARGETS if t.kind == "float"]
SOURCES = [t for t in [dt.bool, *TARGETS] if numpy_type(t) is not None]

# One for each layout of special values, and for each extreme of width and range.
CUSTOM = [
    dt.float_format(4, 3, bias=8, has_negative_zero=False),
    dt.float_format(5, 3, bias=16, signed=False),
    dt.float_format(3, 2, has_nan=False),
    dt.float_format(3, 2, signed=False, has_inf=False, has_nan=False),
    dt.float_format(4, 0, has_inf=False),
    dt.float_format(1, 2, has_inf=False, has_nan=False),
    dt.float_format(4, 0, bias=3, signed=False, has_inf=False, has_zero=False),
    dt.float_format(8, 3, bias=147),
    dt.float_format(3, 9, bias=-121),
    dt.float_format(8, 22),
    dt.float_format(5, 23, has_inf=False),
]


def code_type(t):
    return np.dtype(f"u{t.itemsize}")


def from_codes(codes, t):
    return np.asarray(codes, code_type(t)).view(numpy_type(t))


def every_code(t):
    return np.arange(2**t.bits, dtype=code_type(t))


def codes_of(x):
    """The codes that an array stores, whatever its byte order."""
    t = dt.dtype(x.dtype)
    return x.view(code_type(t).newbyteorder(x.dtype.byteorder)).astype(code_type(t))


def values_of(codes, t):
    return [oracle.decode(code, t) for code in codes.ravel().tolist()]


def expected_codes(
    x, to, *, source=None, rounding="nearest_even", saturate=False, nan=None, seed=0, offset=0
):
    """The oracle's codes for an array of values or, with `source`, of codes. It sees each value once."""
    codes, source = (codes_of(x), dt.dtype(x.dtype)) if source is None else (x, source)
    distinct, where = np.unique(codes.ravel(), return_inverse=True)
    values = [nan if value != value and nan is not None else value for value in values_of(distinct, source)]

    def rounded(draw):
        return np.array([oracle.encode(v, to, rounding, saturate, draw=draw) for v in values], code_type(to))

    result = rounded(oracle.DRAWS - 1)[where]
    if rounding == "stochastic":
        limits = np.array([oracle.draws_that_go_up(value, to) for value in values], np.uint64)
        draws = oracle.draw(seed, np.arange(x.size, dtype=np.uint64) + np.uint64(offset))
        result = np.where(draws < limits[where], rounded(0)[where], result)
    return result.reshape(x.shape)


def assert_codes(actual, expected, t, x=None, context=""):
    """Equal to the bit, except that any NaN may stand for another."""
    __tracebackhide__ = True
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    wrong = actual != expected
    if t.kind == "float" and wrong.any():
        wrong &= ~(oracle.is_nan(actual, t) & oracle.is_nan(expected, t) & (actual <= 2**t.bits - 1))
    if wrong.any():
        places = np.flatnonzero(wrong)
        inputs = "" if x is None else f" for {x.dtype} {x.ravel()[places[:4]].tolist()}"
        raise AssertionError(
            f"{places.size} of {wrong.size} {t} codes differ {context}: at {places[:4]}{inputs}, "
            f"got {actual.ravel()[places[:4]]}, expected {expected.ravel()[places[:4]]}"
        )


def assert_values(actual, expected, t, x=None, context=""):
    """`actual`, in whatever type, has the values of the `expected` codes of `t`."""
    __tracebackhide__ = True
    holder = dt.dtype(actual.dtype)
    if holder is not t:
        expected = expected_codes(expected, holder, source=t)
    assert_codes(codes_of(actual), expected, holder, x, context)


def landmarks(t):
    """The steps where a format's behaviour changes, and a few others."""
    top = oracle.max_code(t)
    binade = 2**t.mantissa_bits if t.kind == "float" else 2
    one = oracle.encode(1, t, saturate=True)
    steps = {0, 1, 2, binade - 1, binade, one - 1, one, top - 1, top, top + 1}
    steps.update(random.Random(t.name).randrange(top + 1) for _ in range(3))
    return sorted(step for step in steps if 0 <= step <= top + 1)


@cache
def hard_codes(source, to):
    """Codes of `source` on and beside the landmarks and ties of `to`, found without the library."""
    codes = {*landmarks(source), oracle.max_code(source) + 2, 2**source.bits - 1}
    for step in landmarks(to):
        low, high = oracle.magnitude(step, to), oracle.magnitude(step + 1, to)
        for point in (low, (low + high) / 2):
            near = oracle.encode(point, source, saturate=True)
            codes.update((near - 1, near, near + 1))
    mirrored = {code ^ oracle.sign_bit(source) if source.kind == "float" else -code for code in codes}
    return np.array(sorted({code % 2**source.bits for code in codes | mirrored}), code_type(source))


def hard_array(source, to, size):
    """`size` hard inputs, in an order with no period that could hide a misplaced tile."""
    codes = hard_codes(source, to)
    return from_codes(codes[np.random.default_rng(size).permutation(size) % codes.size], source)


def options(to, rounding="nearest_even", **keywords):
    """Keywords that make a call repeatable and let it accept NaN, and no others."""
    if rounding == "stochastic":
        keywords.setdefault("seed", 2024)
    if not to.has_nan:
        keywords.setdefault("nan", 1.25)
    return {"rounding": rounding, **keywords}


@cache
def holds(holder, t):
    """Whether every value of `t` is one of `holder`, judged by the hardest."""
    for value in values_of(hard_codes(t, t), t):
        negative_zero = value == 0 and math.copysign(1, value) < 0
        if not oracle.is_exact(value, holder) or (negative_zero and not holder.has_negative_zero):
            return False
    return True


def round_type(source, to):
    """The type that `round` returns, or None."""
    candidates = [t for t in (source, dt.float32, dt.float64) if t is not dt.bool]
    return next((t for t in candidates if holds(t, to)), None)


IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
# The environment for compilers: nvcc crashes under a preloaded sanitizer.
TOOLS = os.environ | {"LD_PRELOAD": ""}


def run_python(*arguments, folder=Path(__file__).parent, **environment):
    """Run a fresh interpreter that can import these helpers."""
    paths = (environment.get("PYTHONPATH") or os.environ.get("PYTHONPATH"), Path(__file__).parent)
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=1200,
    )
