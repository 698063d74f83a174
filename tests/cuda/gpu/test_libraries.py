"""torch, CuPy, JAX and unknown producers on a real device: results, streams and shared memory."""

import numpy as np
import pytest
from calls import CALLS, E4M3, SCALED, assert_same, on_gpu, round_trip, values
from producers import Exporter

import dtypes as dt

if not dt.cuda.is_available():
    pytest.skip("no CUDA device", allow_module_level=True)
torch = pytest.importorskip("torch")
BUSY = 10**9  # cycles


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    return jax


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_torch(call, requires_grad):
    x = on_gpu(values(50, 70)).requires_grad_(requires_grad).T
    assert call(x).device == x.device
    assert_same(call(x), call(values(50, 70).T))


def test_torch_compiles_and_differentiates():
    x = on_gpu(values(100)).requires_grad_()
    y = torch.compile(lambda x: dt.round(x, E4M3), fullgraph=True, backend="aot_eager")(x)
    y.sum().backward()
    assert_same(y, dt.round(values(100), E4M3))
    assert (x.grad == 1).all()


def test_out_on_another_device_is_refused_and_pinned_memory_is_the_cpus():
    x, pinned = on_gpu(values(3)), torch.zeros(3).pin_memory()
    for source, out in ((x, pinned), (pinned, x)):
        with pytest.raises(ValueError, match="out has device"):
            dt.round(source, E4M3, out=out)
    assert dt.cast(pinned, E4M3).is_cpu


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
@pytest.mark.parametrize("name", ["mxfp4", "nvfp4", "zero points", "one scale", "codebook"])
def test_scaled_formats(request, library, name):
    keywords = {
        key: value for key, value in SCALED[name].items() if key != "importance" and value != "search"
    }
    module = None if library == "torch" else request.getfixturevalue(library)
    x = getattr(module, "numpy", module).asarray(values(50, 70)) if module else on_gpu(values(50, 70))
    expected = round_trip(values(50, 70), **keywords)
    for result in (round_trip(x, **keywords), dt.fake_quantize(x, **keywords)):
        assert (type(result), result.device) == (type(x), x.device)
        assert_same(result, expected)
    assert dt.amax(x) == dt.amax(values(50, 70))


@pytest.mark.parametrize("name", CALLS)
def test_cupy(cupy, name):
    result = CALLS[name](cupy.asarray(values(50, 70))[::-1].T)
    assert isinstance(result, cupy.ndarray)
    assert_same(result, CALLS[name](values(50, 70)[::-1].T))


def test_cupy_uses_its_current_stream(cupy):
    x = cupy.zeros(10_000, "float32")
    dt.cast(x, "float16")
    cupy.cuda.Device().synchronize()
    with (
        cupy.cuda.Stream(non_blocking=True) as stream,
        torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)),
    ):
        torch.cuda._sleep(BUSY)
        x.fill(3)
        assert (dt.cast(x, "float16").get() == 3).all()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_jax(jax, call):
    x = jax.numpy.asarray(values(50, 70))
    assert call(x).devices() == x.devices()
    assert_same(call(x), call(values(50, 70)))


@pytest.mark.parametrize("name", ["float4_e2m1fn", "int4"])
def test_jax_packed_types(jax, name):
    narrow = dt.cast(jax.numpy.asarray(values(5, 7)), name)
    assert_same(dt.cast(narrow, "float32"), dt.cast(values(5, 7), name).astype(np.float32))


@pytest.mark.parametrize("transform", ["jit", "vmap"])
def test_jax_transforms_refuse_the_device(jax, transform):
    with pytest.raises(ValueError, match="only on the CPU"):
        getattr(jax, transform)(CALLS["cast"])(jax.numpy.ones((2, 2)))


def test_jax_differentiates_outside_jit(jax):
    x = jax.numpy.asarray(values(4, 64))
    gradient = jax.grad(lambda x: (dt.fake_quantize(x, "mxfp4") ** 2).sum() / 2)(x)
    assert_same(gradient, dt.fake_quantize(values(4, 64), "mxfp4"))


def test_jax_work_is_ordered_on_both_sides(jax):
    ones = jax.numpy.ones((8192, 8192))
    for scale in (1, 2, 4):
        assert (dt.cast(ones @ ones * scale, "bfloat16") == 8192 * scale).all()


@pytest.mark.parametrize("wrap_out", [Exporter, lambda out: out])
def test_unknown_producer_is_ordered_on_both_sides(wrap_out):
    with torch.cuda.stream(torch.cuda.Stream()):
        x, out = torch.zeros(2**24, device="cuda"), torch.zeros(2**24, device="cuda")
        with pytest.raises(TypeError, match="out="):
            dt.round(Exporter(x), E4M3)
        torch.cuda._sleep(BUSY)
        dt.round(Exporter(x.fill_(3.1)), E4M3, out=wrap_out(out))
        assert (out == 3).all()


def test_as_numpy_copies_from_the_device():
    x = on_gpu(values(3))
    for array in (x, Exporter(x)):
        assert_same(dt.as_numpy(array), values(3))
        with pytest.raises(ValueError, match="copy=False"):
            dt.as_numpy(array, copy=False)


def test_cupy_shares_with_torch(cupy):
    x = cupy.asarray(values(4, 6))
    assert dt.as_torch(x.T, copy=False).data_ptr() == x.data.ptr
    assert_same(dt.as_torch(x[::-1]), values(4, 6)[::-1])
    assert_same(dt.tensors.pad(x, 1), np.pad(values(4, 6), [(0, 1), (0, 0)]))


def test_torch_shares_with_jax_and_gets_a_copy_back(jax):
    x = on_gpu(values(4, 6)).bfloat16()
    shared = dt.as_jax(x, copy=False)
    assert shared.unsafe_buffer_pointer() == x.data_ptr()
    assert_same(dt.as_jax(x[1:, ::2]), x[1:, ::2])
    back = dt.as_torch(shared)
    assert back.data_ptr() != x.data_ptr()
    assert torch.equal(back, x)
