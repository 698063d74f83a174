"""One call of each kind, for checking that another library's arrays give what NumPy's do."""

import numpy as np
import pytest

import dtypes as dt
from dtypes._fast.calls.adapters import adapter

E4M3 = "float8_e4m3fn"
CALLS = {
    "cast": lambda x: dt.cast(x, E4M3),
    "saturate": lambda x: dt.cast(x, dt.float8_e5m2, rounding="toward_positive", saturate=True, nan=1.0),
    "integer": lambda x: dt.cast(x, np.int8),
    "stochastic": lambda x: dt.cast(x, "bf16", rounding="stochastic", seed=2**64 - 3, offset=2**63 + 5),
    "round": lambda x: dt.round(x, CUSTOM),
    "truncate": lambda x: dt.truncate(x, "bfloat16"),
    "is_exact": lambda x: dt.is_exact(x, "float16"),
    "encode": lambda x: dt.encode(x, "bfloat16"),
    "pack": lambda x: dt.encode(x, "float6_e2m3fn", packed=True),
    "decode": lambda x: dt.decode(dt.encode(x, E4M3), E4M3, "bfloat16"),
    "unpack": lambda x: dt.decode(dt.encode(x, "int4", packed=True), "int4", packed=True, length=x.shape[-1]),
}
CUSTOM = dt.float_format(3, 4, bias=2)


def values(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32) * 3


def on_gpu(array):
    return pytest.importorskip("torch").tensor(array, device="cuda")


def assert_same(result, expected):
    """The same type, shape and bits, whatever the libraries."""
    result, expected = dt.as_numpy(result), dt.as_numpy(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert result.tobytes() == expected.tobytes()


def round_trip(x, scheme, **keywords):
    return dt.dequantize(dt.quantize(x, scheme, **keywords), x.dtype)


# Between them they have every part and keyword, padded rows, and a scale type that frameworks lack.
SCALED = {
    "mxfp4": {"scheme": "mxfp4", "scale_rule": "even"},
    "nvfp4": {"scheme": "nvfp4", "rounding": "stochastic", "seed": 2**64 - 3, "offset": 5},
    "zero points": {
        "scheme": dt.scheme("uint4", block=3, zero_point=True),
        "axis": 0,
        "scale_rule": "search",
    },
    "one scale": {"scheme": "fp8_tensor", "amax": 2.5, "scale_type": "bfloat16"},
    "codebook": {
        "scheme": dt.scheme([-1, 0, 0.3, 0.6, 1], block=4, scale_type="e5m3fnu"),
        "importance": [2.0],
    },
}


def skip_unless_held(name, *libraries):
    """Older versions of a framework have fewer types."""
    for library in libraries:
        if not adapter(library).has(dt.dtype(name)):
            pytest.skip(f"this {library} has no {name}")
