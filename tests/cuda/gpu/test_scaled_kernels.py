"""The scaled kernels give the CPU's bytes. These run on a GPU, and on the host under sanitizers."""

import itertools

import numpy as np
import pytest
from checks import assert_codes, codes_of
from hypothesis import given, settings
from scaled_cases import calls
from scaled_oracle import MX, SCHEMES, axes_of, modes_of

import dtypes as dt

OTHERS = [name for name in SCHEMES if name not in MX]
# Whole blocks, short last blocks, padded rows, a stack, and rows longer than one team's stride.
SHAPES = [(40, 256), (130, 136), (67, 101), (3, 33, 48), (2, 9000), (5, 1), (1, 1)]


def values(shape, t=dt.float32):
    """Of very different sizes from row to row and from column to column, with stretches of zeros."""
    random = np.random.default_rng(0)
    x = random.standard_normal(shape) * np.exp2(random.integers(-9, 9, (*shape[:-1], 1)))
    x *= np.exp2(np.arange(shape[-1]) // 16 % 5)
    x.reshape(-1)[64:128] = -0.0
    return dt.cast(x, t, saturate=True)


def upload(device, q):
    given = {name: getattr(q, name) for name in ("zero_points", "global_scale", "global_divisor")}
    others = {name: device.upload(part) for name, part in given.items() if part is not None}
    arrays = device.upload(q.codes), device.upload(q.scales)
    return dt.Quantized(q.scheme, *arrays, shape=q.shape, axis=q.axis, **others)


def assert_same(device, actual, expected, context=""):
    __tracebackhide__ = True
    actual = device.download(actual)
    assert actual.dtype == expected.dtype
    assert_codes(codes_of(actual), codes_of(expected), dt.dtype(expected.dtype), context=context)


def compare(device, x, scheme, to=dt.float32, **keywords):
    """Both directions, each from the CPU's input."""
    context = f"for {scheme} of {x.dtype} {x.shape}, {keywords}"
    expected, actual = dt.quantize(x, scheme, **keywords), dt.quantize(device.upload(x), scheme, **keywords)
    for part in ("scales", "zero_points", "codes", "global_scale"):
        if getattr(expected, part) is not None:
            assert_same(device, getattr(actual, part), getattr(expected, part), f"in the {part} {context}")
    assert_same(device, dt.dequantize(upload(device, expected), to), dt.dequantize(expected, to), context)
    faked = dt.fake_quantize(device.upload(x), scheme, **keywords)
    assert_same(device, faked, dt.dequantize(expected, faked.dtype), f"in the round trip {context}")


def assert_same_report(actual, expected):
    # The sums are taken in another order.
    assert actual.signal == pytest.approx(expected.signal, rel=1e-11, abs=0)
    assert actual.noise == pytest.approx(expected.noise, rel=1e-11, abs=0)
    assert actual._replace(signal=0, noise=0) == expected._replace(signal=0, noise=0)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("t", [dt.float32, dt.bfloat16], ids=str)
def test_shapes_and_axes(device, scheme, t):
    for shape in SHAPES:
        for axis in axes_of(scheme, len(shape)):
            compare(device, values(shape, t), scheme, t, axis=axis)


@pytest.mark.parametrize("t", [dt.float32, dt.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("block", "shape", "axis"),
    [
        (8, (70, 136), 1),  # more blocks than a tile has scales for
        (24, (90, 240), 1),  # blocks that straddle warps
        (128, (40, 576), 1),  # several rows to a tile, each with a short block
        (96, (2, 9000), 1),  # several tiles to a row
        ("channel", (3, 20_000), 1),  # several rounds to a tile
        ("channel", (2, 40_000), 1),  # so many that choosing and converting are launched apart
        ("channel", (300, 72), 0),
        ("channel", (1100, 72), 0),
        (2, (2, 5, 1032), 1),
        (32, (2, 70, 520), 1),
        ((128, 128), (2, 130, 264), -1),
        ((3, 16), (7, 3000), -1),
    ],
)
def test_tiles(device, t, block, shape, axis):
    for element, zero_point in (("float8_e4m3fn", False), ("uint4", True)):
        compare(
            device, values(shape, t), dt.scheme(element, block=block, zero_point=zero_point), t, axis=axis
        )


def test_quotients_beside_ties(device):
    """A product with the scale's reciprocal would put some of them on the wrong side."""
    random = np.random.default_rng(0)
    scales = random.uniform(1, 2, (2000, 1)).astype(np.float32)
    ties = scales * (random.integers(-127, 127, (2000, 32)) + np.float32(0.5)).astype(np.float32)
    x = (ties.view(np.int32) + random.integers(-1, 2, ties.shape, np.int32)).view(np.float32)
    x[:, :1] = 127 * scales
    for factor in (1, 2.0**-39, 2.0**-100, 2.0**38, 2.0**100):
        compare(device, x * np.float32(factor), "int8_channel")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_mode_and_rule(device, scheme):
    x = values((33, 160))
    for mode in modes_of(scheme):
        for offset in (0, 1, 2**64 - 100) if mode == "stochastic" else [0]:
            compare(device, x, scheme, rounding=mode, seed=5, offset=offset)
    for rule in ("ceil", "even", "rceil") if scheme in MX else ():
        compare(device, x, scheme, scale_rule=rule)
        compare(device, x, scheme, scale_rule=rule, axis=0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_types_and_layouts(device, scheme):
    for t in (dt.float64, dt.float16, dt.float8_e5m2):
        compare(device, values((33, 160), t), scheme, t)
    for t in (dt.int8, dt.int64):
        compare(device, values((33, 160), t), scheme)
    x = values((66, 160))
    for view in (x.T, x[::2, 32:], x[::-1], x.reshape(-1)[1:-159].reshape(65, 160)):
        if device.takes(view):
            compare(device, view, scheme)

    q = dt.quantize(x, scheme)
    parts = np.asfortranarray(q.codes), np.array(q.scales, order="F")
    out = device.upload(np.zeros_like(x, order="F"))
    moved = dt.Quantized(scheme, *parts, zero_points=q.zero_points, global_scale=q.global_scale)
    dt.dequantize(upload(device, moved), out=out)
    assert_same(device, out, dt.dequantize(q))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_whole_range_of_float32(device, scheme):
    fractions = np.random.default_rng(0).integers(0, 2**32, (255, 32), np.uint32) & 0x807FFFFF
    x = (fractions | np.arange(255, dtype=np.uint32)[:, None] << 23).view(np.float32)
    for part in (x, x[:3], x[:, :31], np.zeros_like(x), x.astype(np.float64) * 4):
        compare(device, part, scheme)
    compare(device, x, scheme, dt.float16)


@pytest.mark.parametrize("scheme", MX)
def test_special_blocks(device, scheme):
    x = values((64, 128))
    x[1, 5], x[2, 40], x[40, 127] = np.nan, np.inf, -np.inf
    for axis in (0, 1):
        compare(device, x, scheme, axis=axis)


@pytest.mark.parametrize("scheme", OTHERS)
@pytest.mark.parametrize("shape", [(160, 256), (161, 201)])
def test_the_first_nan_or_inf_is_named(device, scheme, shape):
    x = values(shape)
    x[150, 77], x[150, 200], x[159, 0] = -np.inf, np.nan, np.nan
    for keywords in [{}, {"amax": 1.0}] if scheme in ("nvfp4", "fp8_tensor") else [{}]:
        with pytest.raises(ValueError, match=r"x\[150, 77\] is NaN or Inf"):
            dt.quantize(device.upload(x), scheme, **keywords)


@settings(max_examples=3 * settings().max_examples)
@given(call=calls(most_values=6000))
def test_any_scheme(device, call):
    x, scheme, keywords = call
    x = x.astype(x.dtype.newbyteorder("="), "C")
    # A library holds scales of a type that it lacks as codes.
    if device.takes(x) and device.takes(np.asarray(dt.quantize(x, scheme, **keywords).scales)):
        compare(device, x, scheme, **keywords)


def test_the_search_is_refused(device):
    with pytest.raises(ValueError, match="only on the CPU"):
        dt.quantize(device.upload(values((2, 32))), "nvfp4", scale_rule="search")


def test_a_divisor(device):
    q = dt.quantize(values((33, 160)), "nvfp4")
    q = dt.Quantized("nvfp4", q.codes, q.scales, global_divisor=0.37)
    assert_same(device, dt.dequantize(upload(device, q)), dt.dequantize(q))


def test_given_amax_and_scale_type(device):
    x = values((130, 160))
    for scheme, amax in itertools.product(("nvfp4", "fp8_tensor"), (0, 3.0, 1e-40, 1e30)):
        compare(device, x, scheme, amax=amax)
    for scheme in ("fp8_tensor", "fp8_channel", "fp8_block"):
        for scale_type in (dt.bfloat16, dt.float16, dt.float8_e4m3fn, dt.float8_e8m0fnu):
            compare(device, x, scheme, scale_type=scale_type)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_empty_arrays(device, scheme):
    for shape in [(0, 32), (3, 0)]:
        compare(device, np.zeros(shape, np.float32), scheme)
    compare(device, np.zeros((4, 32), np.float32)[:0], scheme)  # with the strides of a dense array


@pytest.mark.parametrize("shape", [(1,), (40_000,), (40_001,)])
def test_amax(device, shape):
    x = values(shape)
    for place in (0, -1):
        x[place] = -2 * abs(x).max()
        assert dt.amax(device.upload(x)) == -x[place]


@pytest.mark.parametrize("scheme", ["mxfp6_e3m2", "mxint8", "nvfp4", "fp8_block", "uint4_g128", "nf4"])
def test_error_report_of_a_scaled_format(device, scheme):
    x = values((130, 101))
    q = dt.quantize(x * 0.7, scheme)
    expected = dt.error_report(x, q)
    assert expected.clipped > 0
    assert_same_report(dt.error_report(device.upload(x), upload(device, q)), expected)


def test_error_report_of_an_array(device):
    x = values((1100, 2000), dt.bfloat16)  # more than one round of the grid
    for wide, to in [(x, dt.float8_e4m3fn), (x[:50].astype(np.float64).T, dt.int8)]:
        y = dt.cast(wide, to, saturate=True)
        expected = dt.error_report(wide, y)
        assert min(expected.clipped, expected.flushed) > 0
        assert_same_report(dt.error_report(device.upload(wide), device.upload(y)), expected)

    x, y = np.array([[np.nan, np.inf, 1, 2], [np.nan, np.inf, np.nan, 2]], np.float32)
    assert dt.error_report(device.upload(x), device.upload(y)) == dt.error_report(x, y)


def test_indices_past_32_bits(device):
    x, tail = device.zeros(2**32 + 64, dt.bfloat16), values((64,), dt.bfloat16)
    x[-64:] = device.upload(tail)
    actual, expected = dt.quantize(x, "mxfp4"), dt.quantize(tail, "mxfp4")
    assert_same(device, actual.codes[-32:], expected.codes)
    assert_same(device, actual.scales[-2:], expected.scales)
    assert dt.amax(x) == dt.amax(tail)
