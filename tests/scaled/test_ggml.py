"""ggml's types against the gguf package. `make gguf-check` uses ggml itself."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtypes as dt
from dtypes._formats.schemes import GGML_SCHEMES

pytestmark = pytest.mark.kernels

SIMPLE = ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1")
WRITTEN = [name for name, scheme in GGML_SCHEMES.items() if scheme.ggml.rule]
# On these normal values, ggml's own quantisers reach so many decibels.
GGML_DB = {
    "q2_k": 10.6,
    "q3_k": 16.45,
    "q4_k": 22.95,
    "q5_k": 28.86,
    "q6_k": 35.05,
    "iq4_nl": 22.38,
    "iq4_xs": 22.3,
}


@pytest.fixture
def gguf():
    return pytest.importorskip("gguf")


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def random_blocks(name, rows=37, length=768):
    values, nbytes = dt.scheme(name).packing
    return np.random.default_rng(1).integers(0, 256, (rows, length // values * nbytes), np.uint8)


def assert_same_floats(a, b):
    assert np.array_equal(np.isnan(a), np.isnan(b))
    assert np.where(np.isnan(a), 0, a).tobytes() == np.where(np.isnan(b), 0, b).tobytes()


@pytest.mark.parametrize("name", [*WRITTEN, "tq2_0"])
def test_random_bytes_decode_like_ggml(name, gguf):
    blocks = random_blocks(name)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType(dt.scheme(name).ggml.id))
    assert_same_floats(dt.dequantize(dt.Quantized(name, blocks)), expected)
    assert_same_floats(dt.dequantize(dt.Quantized(name, np.asfortranarray(blocks))), expected)
    assert_same_floats(dt.dequantize(dt.Quantized(name, blocks.tobytes(), shape=expected.shape)), expected)
    finite = np.where(np.isfinite(expected), np.clip(expected, -65504, 65504), expected)
    assert_same_floats(dt.dequantize(dt.Quantized(name, blocks), "float16"), dt.cast(finite, "float16"))


def test_the_types_that_the_package_lacks_decode_as_described():
    half, two = np.float16(0.5).tobytes(), np.float32(2).tobytes()
    blocks = {
        "q1_0": (half + b"\x05" * 16, [0.5, -0.5, 0.5, -0.5, -0.5]),
        "q2_0": (half + b"\xe4" * 16, [-0.5, 0, 0.5, 1, -0.5]),
        "q8_1": (half + half + b"\x01\xff\x80\x7f" * 8, [0.5, -0.5, -64, 63.5, 0.5]),
        "q8_k": (two + b"\x01\xff\x80\x7f" * 72, [2, -2, -256, 254, 2]),
    }
    for name, (block, first) in blocks.items():
        assert dt.dequantize(dt.Quantized(name, block))[:5].tolist() == first
        with pytest.raises(ValueError, match="can only be read"):
            dt.quantize(normal(256), name)


@pytest.mark.parametrize("name", [*SIMPLE, "ggml_mxfp4"])
def test_the_plain_rule_gives_ggmls_bytes(name, gguf):
    ties = np.random.default_rng(2).integers(-8, 9, (64, 512)).astype(np.float32) / 2
    scaled = normal(64, 512) * np.exp2(np.linspace(-30, 12, 64, dtype=np.float32))[:, None]
    constant = np.float32([[0], [1], [-3]]).repeat(512, 1)
    x = np.vstack([normal(64, 512), dt.round(normal(64, 512), "bfloat16"), ties, scaled, constant])
    with np.errstate(all="ignore"):
        expected = gguf.quantize(x, gguf.GGMLQuantizationType(dt.scheme(name).ggml.id))
    assert np.array_equal(dt.quantize(x, name).codes, expected)


@pytest.mark.parametrize("name", GGML_DB)
def test_the_search_loses_less_than_ggml(name):
    x = normal(256, 1024)
    assert dt.error_report(x, dt.quantize(x, name)).snr_db > GGML_DB[name] + 0.1


@pytest.mark.parametrize("name", [*SIMPLE, "ggml_mxfp4", "ggml_nvfp4"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_no_block_is_worse_for_the_search(name, is_weighted):
    x = (
        normal(300, 256) ** 3 * np.exp2(np.linspace(-12, 3, 300, dtype=np.float32))[:, None]
        + normal(300, 1) / 50
    )
    importance = np.exp(3 * normal(256)) if is_weighted else None
    plain, searched = (
        (np.square(x - y.astype(np.float64)) * (importance if is_weighted else 1)).reshape(-1, 64).sum(1)
        for y in (
            dt.fake_quantize(x, name),
            dt.fake_quantize(x, name, scale_rule="search", importance=importance),
        )
    )
    assert (searched <= plain * (1 + 1e-5)).all()
    assert np.mean(searched < plain) > 0.1


@pytest.mark.parametrize("name", WRITTEN)
def test_importance_lowers_the_weighted_error(name):
    x, importance = normal(64, 512), np.exp(2 * normal(512))
    blind, aware = (
        (np.square(x - dt.fake_quantize(x, name, scale_rule="search", importance=given)) * importance).sum()
        for given in (None, importance)
    )
    assert aware < 0.99 * blind
    zeros, ones = (dt.quantize(x, name, importance=np.full(512, value)).codes for value in (0, 1))
    assert np.array_equal(zeros, ones)


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize(
    "keywords", [{}, {"scale_rule": "search"}, {"importance": np.arange(256) % 50 == 0}], ids=len
)
def test_odd_blocks_come_back_finite_and_close(name, keywords):
    shapes = np.vstack(
        [np.zeros(256), np.ones(256), -np.ones(256), np.eye(256)[7], normal(256), 5 + normal(256) / 9]
    )
    x = np.float32(shapes[:, None] * np.float64([1e-44, 1e-38, 1e-20, 1e-9, 0.1, 1, 100])[:, None])
    y = dt.fake_quantize(x, name, **keywords)
    assert np.isfinite(y).all()
    assert not y[0].any()
    if "importance" not in keywords:
        assert (np.linalg.norm((x - y)[:, 4:], axis=-1) <= 0.36 * np.linalg.norm(x[:, 4:], axis=-1)).all()


@pytest.mark.parametrize("name", WRITTEN)
def test_bad_values_are_named(name):
    x = normal(40, 512)
    for value in np.nan, -np.inf:
        x[33, 300] = value
        with pytest.raises(ValueError, match=r"x\[33, 300\] is NaN or Inf"):
            dt.quantize(x, name)
    x[33, 300] = 3e38
    if name == "ggml_mxfp4":
        assert np.isfinite(dt.fake_quantize(x, name, scale_rule="search")).all()
        return
    with pytest.raises(
        ValueError, match=rf"x\[33, {300 - 300 % dt.scheme(name).block}\] needs a scale beyond"
    ):
        dt.quantize(x, name)
    x[-1, -1] = np.nan  # which comes first, however far apart the two lie
    with pytest.raises(ValueError, match="is NaN or Inf"):
        dt.quantize(x, name)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: dt.quantize(normal(4, 100), "q4_0"), r"\(4, 100\) are not whole blocks"),
        (lambda: dt.quantize(normal(256, 256), "q4_k", axis=0), "last axis"),
        (lambda: dt.quantize(1.0, "q4_k"), "1 or more axes"),
        (lambda: dt.quantize(normal(256), "q4_k", rounding="stochastic"), "ggml's rule"),
        (lambda: dt.quantize(normal(256), "ggml_mxfp4", scale_rule="ceil"), "Leave it out"),
        (lambda: dt.quantize(normal(256), "q4_0", amax=1), "amax"),
        (lambda: dt.scheme("q4_k", block=32), "ggml fixes"),
        (lambda: dt.Quantized("q4_k", bytes(100)), "144 bytes"),
        (lambda: dt.Quantized("q4_0", bytes(18), np.ones(1, "f2")), "among its codes"),
    ],
)
def test_what_makes_no_sense_is_refused(call, error):
    with pytest.raises(ValueError, match=error):
        call()


@given(
    name=st.sampled_from(WRITTEN),
    rows=st.integers(0, 40),
    type=st.sampled_from(["float32", "bfloat16", "float16", "float64"]),
    is_weighted=st.booleans(),
)
def test_a_result_does_not_depend_on_strides_or_chunks(name, rows, type, is_weighted):
    x = dt.cast(normal(768, rows), type).T
    keywords = {"importance": np.exp(normal(768))} if is_weighted else {}
    q = dt.quantize(x, name, **keywords)
    assert (q.shape, q.scales, q.nbytes) == (x.shape, None, x.size * dt.scheme(name).bits_per_value / 8)
    assert [row.tobytes() for row in q.codes] == [
        dt.quantize(row.copy(), name, **keywords).codes.tobytes() for row in x
    ]
    assert dt.fake_quantize(x, name, **keywords).tobytes() == dt.dequantize(q, type).tobytes()
    assert dt.error_report(x, q)[:4] == pytest.approx(dt.error_report(x, dt.dequantize(q))[:4])
    assert np.array_equal(pickle.loads(pickle.dumps(q)).codes, q.codes)


def test_a_report_counts_what_was_clipped():
    x = np.linspace(-1, 1, 32, dtype=np.float32)
    for name in "q4_0", "q4_1":
        q = dt.quantize(x, name)
        assert dt.error_report(0.9 * x, q).clipped == 0
        assert dt.error_report(np.where(np.arange(32) < 3, -2, 0.9 * x), q).clipped == 3


@pytest.mark.parametrize("rule", [None, "search"])
def test_nvfp4_keeps_weights_below_its_least_scale(rule):
    x = 0.002 * normal(16, 256)
    assert dt.error_report(x, dt.quantize(x, "ggml_nvfp4", scale_rule=rule)).snr_db > 12
