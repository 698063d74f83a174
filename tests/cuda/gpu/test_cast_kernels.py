"""The conversion kernels give the CPU's bytes. These run on a GPU, and on the host under sanitizers."""

import itertools

import numpy as np
import pytest
from checks import CUSTOM, MODES, SOURCES, TARGETS, assert_codes, codes_of, from_codes, hard_array, options

import dtypes as dt

TILE = 4096  # float32 values for one block of the dense kernel; a ragged tail goes to the general one
FP4, FP6, E4M3 = dt.float4_e2m1fn, dt.float6_e3m2fn, dt.float8_e4m3fn
ALL_TARGETS = [*TARGETS, *CUSTOM]
LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "sliced": lambda a: a[1:, ::2, 3:-2],
    "reversed": lambda a: a[::-1, :, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "off by an item": lambda a: a.reshape(-1)[1:],
    "off by a byte": lambda a: np.frombuffer(bytearray(1) + a.tobytes(), a.dtype, offset=1),
    "0-d": lambda a: a[1, 2, 3, ...],
}


def random_codes(t, shape):
    return np.random.default_rng(0).integers(0, 2**t.bits, shape, f"u{t.itemsize}")


def random_values(t, shape):
    return dt.cast(np.random.default_rng(0).standard_normal(shape) * 3, t)


def compare(device, function, x, *arguments, codes=None, **keywords):
    """`codes` is the type whose codes the result holds, where it is not the result's own."""
    __tracebackhide__ = True
    expected = function(x, *arguments, **keywords)
    if device.takes(x) and device.takes(np.empty(0, expected.dtype)):
        actual = device.download(function(device.upload(x), *arguments, **keywords))
        assert actual.dtype == expected.dtype
        context = f"in {function.__name__} from {x.dtype} {x.shape}, {arguments}, {keywords}"
        assert_codes(codes_of(actual), codes_of(expected), codes or dt.dtype(expected.dtype), context=context)


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_every_pair_of_types(device, source):
    modes = itertools.islice(itertools.cycle(MODES), SOURCES.index(source), None)
    x = from_codes(random_codes(source, TILE + 77), source)
    for to, mode in zip(ALL_TARGETS, modes, strict=False):
        compare(device, dt.encode, x, to, codes=to, **options(to))
        compare(device, dt.encode, x, to, codes=to, **options(to, mode, saturate=to.bits % 3 == 1))
        compare(device, dt.is_exact, x, to)


@pytest.mark.parametrize("to", ALL_TARGETS, ids=str)
def test_every_mode_on_ties_and_limits(device, to):
    for source in (dt.float32, dt.float64, dt.int64):
        x = hard_array(source, to, TILE + 300 if source is dt.float32 else 300)
        for mode, saturate in itertools.product(MODES, (False, True)):
            compare(device, dt.encode, x, to, codes=to, **options(to, mode, saturate=saturate))
        compare(device, dt.is_exact, x, to)
        if to.bits < 64:
            compare(device, dt.round, x, to, **options(to))


@pytest.mark.parametrize("to", [dt.bfloat16, dt.float16, E4M3, dt.float8_e5m2], ids=str)
@pytest.mark.parametrize("keywords", [{}, {"saturate": True}, {"nan": 2.0}], ids=str)
def test_hardware_conversions(device, to, keywords):
    high_halves = np.arange(2**16, dtype=np.uint32) << 16
    for low_half in (0, 1, 0x1000, 0x8000, 0xFFFF):
        compare(device, dt.cast, (high_halves | low_half).view(np.float32), to, **keywords)


@pytest.mark.parametrize("source", ALL_TARGETS, ids=str)
def test_packing_and_decoding(device, source):
    for shape in [(1,), (TILE + 3,), (TILE // 8 + 1, 8), (37, 13), (300, 1), (2, 3, 7)]:
        codes = random_codes(source, shape)
        values = dt.decode(codes, source)
        values[values != values] = 0  # whose codes may differ
        compare(device, dt.decode, codes, source)
        compare(device, dt.encode, values, source, packed=True, nan=0)
        packed = dt.encode(values, source, packed=True)
        for to in (None, dt.bfloat16):
            compare(device, dt.decode, packed, source, to, packed=True, length=shape[-1])
        compare(device, dt.encode, dt.cast(values, dt.float16), source, packed=True, nan=0, saturate=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("source", [dt.float64, dt.float32, dt.bfloat16, E4M3], ids=str)
def test_layouts(device, source, layout):
    x = LAYOUTS[layout](random_values(source, (5, 31, 33)))
    if not device.takes(x):
        pytest.skip("torch has no such layout")
    compare(device, dt.cast, x, dt.float16)
    compare(device, dt.encode, x, FP6, packed=True, rounding="stochastic", seed=3, offset=5)
    if x.ndim:
        compare(
            device, dt.decode, LAYOUTS[layout](random_codes(dt.uint8, (5, 31, 33))), FP4, source, packed=True
        )

    for to in (dt.float64, dt.float16, dt.uint8):
        whole = np.full((5, 31, 33), 7, dt.translate(to, to="numpy"))
        if layout != "broadcast" and device.takes(LAYOUTS[layout](whole)):
            out = device.upload(LAYOUTS[layout](whole))
            dt.cast(device.upload(x), to, out=out)
            np.testing.assert_array_equal(device.download(out), dt.cast(x, to))


@pytest.mark.parametrize("count", [1, 7, 255, 257, 2047, 2049, TILE - 1, TILE, TILE + 1, 3 * TILE + 2049])
def test_nothing_is_written_outside_the_result(device, count):
    x = random_values(dt.float32, count)
    for to, packed, margin in itertools.product((E4M3, FP6, FP4), (False, True), (16, 17)):
        expected = dt.encode(x, to, packed=packed)
        whole = device.upload(np.full(expected.size + 2 * margin, 0xAA, np.uint8))
        dt.encode(device.upload(x), to, packed=packed, out=whole[margin:-margin])
        np.testing.assert_array_equal(device.download(whole), np.pad(expected, margin, constant_values=0xAA))


@pytest.mark.parametrize("offset", [0, 1, 2**32 - 6, 2**64 - 1001, 2**64 - 1000])
def test_stochastic_streams(device, offset):
    for source in (dt.float64, dt.float32, dt.bfloat16):
        x = random_values(source, 2 * TILE + 9)
        x[::5] = np.nan
        for keywords in ({}, {"nan": 0.3}):
            compare(device, dt.cast, x, E4M3, rounding="stochastic", seed=9, offset=offset, **keywords)


def test_in_place(device):
    x = random_values(dt.float32, TILE + 9)
    array = device.upload(x.copy())
    dt.round(array, FP4, out=array)
    np.testing.assert_array_equal(device.download(array), dt.round(x, FP4))

    # Five codes of seven bits take five bytes, so even packed codes can be their own `out`.
    seven_bits, packed = dt.float_format(4, 2), random_codes(dt.uint8, (300, 5))
    array, keywords = device.upload(packed.copy()), {"packed": True, "length": 5, "nan": 0}
    dt.decode(array, seven_bits, dt.uint8, out=array, **keywords)
    np.testing.assert_array_equal(device.download(array), dt.decode(packed, seven_bits, dt.uint8, **keywords))


@pytest.mark.parametrize("source", [dt.float64, dt.float32, dt.bfloat16], ids=str)
@pytest.mark.parametrize("first", [(0, 0), (3, 97), (69, 98)])
def test_the_first_nan_is_named(device, source, first):
    x = random_values(source, (70, 100))
    x[first] = x[69, 99] = x[first[0] + 1 :, 0] = np.nan
    for array, packed in itertools.product((x, np.asfortranarray(x)), (False, True)):
        with pytest.raises(ValueError, match=rf"x\[{first[0]}, {first[1]}\] is NaN"):
            dt.encode(device.upload(array), FP4, packed=packed)

    array = device.upload(x.copy())
    with pytest.raises(ValueError, match="is NaN"):
        dt.round(array, FP4, out=array)
    assert device.download(array).tobytes() == x.tobytes()


@pytest.mark.parametrize("stored", [np.uint8, np.int8, np.int32, np.int64])
def test_an_invalid_code_is_named(device, stored):
    codes = random_codes(FP4, TILE + 9).astype(stored)
    compare(device, dt.decode, codes, FP4)
    codes[1234] = 16
    with pytest.raises(ValueError, match=r"codes\[1234\].* is not a code"):
        dt.decode(device.upload(codes), FP4)


def test_indices_past_32_bits(device):
    count = 2**32 + 8
    x, out = device.zeros(count, dt.bfloat16), device.zeros(count, dt.uint8)
    tail = random_values(dt.bfloat16, 16)
    x[-16:] = device.upload(tail)
    stochastic = {"rounding": "stochastic", "seed": 1}
    for start in (0, 1):  # the dense kernel, and the general one
        dt.encode(x[start:], E4M3, out=out[start:], offset=start, **stochastic)
        expected = dt.encode(tail, E4M3, offset=count - 16, **stochastic)
        np.testing.assert_array_equal(device.download(out[-16:]), expected)
        out[-16:] = 0
    dt.encode(x, FP4, packed=True, out=out[count // 2 :])
    np.testing.assert_array_equal(device.download(out[-8:]), dt.encode(tail, FP4, packed=True))
    x[-1] = float("nan")
    with pytest.raises(ValueError, match=rf"x\[{count - 1}\] is NaN"):
        dt.encode(x, FP4, out=out)
