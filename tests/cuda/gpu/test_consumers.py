"""What people do with the results on a real device: matrix products, compiled steps, sharding and files."""

import pickle

import pytest
from calls import E4M3, SCALED, assert_same, on_gpu, round_trip, values

import dtypes as dt

if not dt.cuda.is_available():
    pytest.skip("no CUDA device", allow_module_level=True)
torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("left", "right", "arrange"),
    [
        ("fp8_tensor", "fp8_tensor", lambda a, b: (a, b)),
        ("fp8_channel", "fp8_channel", lambda a, b: (a, b.T)),
        (dt.scheme(E4M3, block=128), "fp8_block", lambda a, b: (a.T.contiguous().T, b.T)),
    ],
    ids=["tensor", "channel", "block"],
)
def test_torch_multiplies_our_fp8(left, right, arrange):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("torch has all three kernels only for Hopper")
    a, b = dt.quantize(on_gpu(values(256, 512)), left), dt.quantize(on_gpu(values(512, 512)), right)
    codes = [q.codes.view(torch.float8_e4m3fn) for q in (a, b)]
    product = torch._scaled_mm(codes[0], codes[1].T, *arrange(a.scales, b.scales), out_dtype=torch.bfloat16)
    expected = dt.dequantize(a).double() @ dt.dequantize(b).double().T
    assert dt.error_report(expected, product).snr_db > 50  # the rounding to bfloat16 leaves 55


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_training_step_equals_the_eager_one(mode):
    def loss_of(w, x):
        first = dt.fake_quantize(w, "mxfp4", rounding="stochastic", seed=7)
        return (dt.round(x, E4M3) * (first + round_trip(w, "nvfp4"))).sum()

    compiled = torch.compile(loss_of, fullgraph=True, mode=mode)
    w = on_gpu(values(64, 256)).requires_grad_()
    for step in range(1, 5):  # a graph is recorded on the second run, and replayed after
        x = on_gpu(values(64, 256)) / step
        loss = compiled(w, x)
        assert_same(torch.autograd.grad(loss, w)[0], dt.round(x, E4M3))
        assert loss.item() == pytest.approx(loss_of(w, x).item(), rel=1e-5)


def test_the_default_seed_follows_torch():
    x = on_gpu(values(5000))
    runs = [dt.round(x, "int4", rounding="stochastic") for _ in map(torch.manual_seed, (1, 1, 2))]
    assert torch.equal(runs[0], runs[1])
    assert not torch.equal(runs[0], runs[2])


def test_a_dtensor_over_nccl(tmp_path):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    torch.distributed.init_process_group("nccl", init_method=f"file://{tmp_path}/ranks", rank=0, world_size=1)
    try:
        whole = values(64, 128)
        x = distribute_tensor(on_gpu(whole), init_device_mesh("cuda", (1,)), [Shard(0)])
        assert_same(round_trip(x, **SCALED["nvfp4"]).full_tensor(), round_trip(whole, **SCALED["nvfp4"]))
        assert dt.amax(x) == dt.amax(whole)
        assert dt.round(x, "int4", rounding="stochastic").to_local().is_cuda
    finally:
        torch.distributed.destroy_process_group()


def test_a_quantized_keeps_its_device_in_a_pickle_and_its_methods():
    q, expected = dt.quantize(on_gpu(values(130, 96)), "nvfp4"), dt.quantize(values(130, 96), "nvfp4")
    restored = dt.dequantize(pickle.loads(pickle.dumps(q)))
    assert restored.is_cuda
    assert_same(restored, dt.dequantize(expected))
    assert_same(q.swizzled_scales(), expected.swizzled_scales())
    assert q.torch_fp4_codes().data_ptr() == q.codes.data_ptr()


def test_a_checkpoint_is_saved_from_the_device(tmp_path):
    dt.checkpoint.save(tmp_path / "model.safetensors", {"w": dt.cast(on_gpu(values(30, 50)), E4M3).T})
    assert_same(dt.checkpoint.load(tmp_path / "model.safetensors")["w"], dt.cast(values(30, 50), E4M3).T)


def test_ggml_is_refused():
    with pytest.raises(ValueError, match="CPU"):
        dt.quantize(on_gpu(values(2, 256)), "q4_k")
