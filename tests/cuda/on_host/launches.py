"""What the binding asks of the runtime. Only test_cuda_build.py runs these, under plugin.py."""

import numpy as np
import pytest
from plugin import DeviceArray, binding, runtime
from producers import CUDA, Producer

import dtypes as dt
from dtypes._fast.arrays.views import view_at
from dtypes._fast.calls import devices

DENSE_AND_TAIL = 5002
MXFP4 = dt.quantize(np.ones(DENSE_AND_TAIL), "mxfp4")
CALLS = {
    "cast": lambda x: dt.cast(x, "float8_e4m3fn"),
    "seeded": lambda x: dt.cast(x, "bfloat16", rounding="stochastic", seed=0),
    "replaced NaN": lambda x: dt.encode(x, "float4_e2m1fn", packed=True, nan=0.0),
    "in place": lambda x: dt.round(x, "bfloat16", out=x),
    "quantize": lambda x: dt.quantize(x, "mxfp4"),
    "fake_quantize": lambda x: dt.fake_quantize(x, "mxfp4"),
    "dequantize": lambda x: dt.dequantize(dt.Quantized("mxfp4", MXFP4.codes.view(DeviceArray), MXFP4.scales)),
}
UNCAPTURABLE = {
    "nan=0.0": lambda x: dt.cast(x, "float4_e2m1fn"),
    "invalid code": lambda x: dt.decode(x.astype(np.uint8), "float4_e2m1fn"),
    "seed=": lambda x: dt.cast(x, "bfloat16", rounding="stochastic"),
    "one random seed": lambda x: dt.quantize(x, "mxfp4", rounding="stochastic"),
    "MX scheme": lambda x: dt.quantize(x, "nvfp4"),
    "Python numbers": lambda x: dt.error_report(x[:9], x[:9]),
    "outside the capture": dt.amax,
}


@pytest.fixture
def x():
    for name in ("device", "capturing", "calls", "failing_call", "launches", "waits", "launch_device"):
        setattr(runtime, name, 0)
    return np.ones(DENSE_AND_TAIL, np.float32).view(DeviceArray)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_captured_on_the_arrays_device_and_never_waits(name, x):
    runtime.capturing, runtime.contexts = 1, 0
    CALLS[name](x)
    assert runtime.contexts == 1 << DeviceArray.ordinal
    assert runtime.launches >= (1 if name == "dequantize" else 2)  # a ragged row takes one kernel there
    assert runtime.waits == 0
    assert (runtime.launch_device, runtime.device) == (DeviceArray.ordinal, 0)


@pytest.mark.parametrize("way_out", UNCAPTURABLE)
def test_capture_refuses_what_it_would_freeze_or_hide(way_out, x):
    runtime.capturing = 1
    with pytest.raises(ValueError, match=f"captured.*{way_out}"):
        UNCAPTURABLE[way_out](x)
    assert (runtime.launches, runtime.waits, runtime.device) == (0, 0, 0)


@pytest.mark.parametrize("way_out", ["nan=0.0", "MX scheme", "Python numbers", "outside the capture"])
def test_a_call_that_must_wait_does_so_once(way_out, x):
    UNCAPTURABLE[way_out](x)
    assert runtime.waits == 1


def test_whole_mx_blocks_take_one_pass(x):
    dt.quantize(x[:4992], "mxfp4")
    dt.fake_quantize(x[:4992], "mxfp4")
    assert runtime.launches == 2


def test_a_failed_launch_waits_for_the_kernels_that_hold_its_mailbox(x):
    dt.quantize(x, "nvfp4")
    # The last calls are a launch, the copy of the findings, the wait and the return to the caller's context.
    runtime.device, runtime.calls, runtime.failing_call, runtime.waits = 0, 0, runtime.calls - 3, 0
    with pytest.raises(RuntimeError, match="cudaErrorUnknown"):
        dt.quantize(x, "nvfp4")
    assert runtime.waits == 1


@pytest.mark.parametrize("call", [*CALLS.values(), *UNCAPTURABLE.values()])
def test_every_status_is_checked(call, x):
    call(x)
    for failing_call in range(1, runtime.calls + 1):
        runtime.device, runtime.calls, runtime.failing_call = 0, 0, failing_call
        with pytest.raises(RuntimeError, match="cudaErrorUnknown"):
            call(x)


def test_mailboxes_come_back_after_errors(x):
    x[0] = np.nan
    for _ in range(100):
        with pytest.raises(ValueError, match=r"x\[0\] is NaN"):
            dt.cast(x[:1], "int8")


def test_an_unknown_producer_is_served_in_place_and_waited_for(x, monkeypatch):
    out = np.zeros(x.shape, np.float16)
    monkeypatch.setattr(runtime, "stream", 0)
    dt.cast(Producer(np.asarray(x), device=(CUDA, 1)), "float16", out=Producer(out, device=(CUDA, 1)))
    assert (out == 1).all()
    assert (runtime.launch_device, runtime.waits) == (1, 1)


@pytest.mark.usefixtures("x")
def test_dequantizing_into_an_unknown_producer_waits(monkeypatch):
    out = np.zeros(DENSE_AND_TAIL, np.float32)
    monkeypatch.setattr(runtime, "stream", 0)
    parts = (MXFP4.codes, MXFP4.scales, out)
    codes, scales, target = (Producer(part, device=(CUDA, 1)) for part in parts)
    dt.dequantize(dt.Quantized("mxfp4", codes, scales), out=target)
    assert (out == 1).all()
    assert (runtime.launch_device, runtime.waits) == (1, 1)


@pytest.mark.usefixtures("x")
def test_device_queries():
    assert devices.cuda().CUDA is binding.CUDA
    assert dt.cuda.is_available()
    assert dt.cuda.memory_bandwidth(1) == 2560.0  # 2.5 GHz, twice a cycle, 512 bytes
    with pytest.raises(ValueError, match="device=2 does not exist"):
        dt.cuda.memory_bandwidth(2)


def test_an_adapter_can_wait_for_the_stream(x):
    devices.wait_for(
        view_at(x, 0, dt.float32, (), (), ("cuda", DeviceArray.ordinal), False, DeviceArray.stream)
    )
    assert (runtime.waits, runtime.device) == (1, 0)
