"""Long and crowded use: many threads, process pools, many calls, and Ctrl-C."""

import ctypes
import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
from calls import CALLS, values
from checks import IS_SANITIZED, run_python
from producers import Exporter

import dtypes as dt

# `make endurance` asks for a million.
CALL_COUNT = int(os.environ.get("ENDURANCE_CALLS", 4000))
SCHEMES = ("mxfp4", "nvfp4", "mxfp8_e4m3", "fp8_block", "fp8_tensor")


def work(number):
    """The bytes of some calls that differ with `number`. Every fourth size is large enough for helpers."""
    x = values(2000 if number % 4 == 0 else number + 1, 256)
    own_format = dt.float_format(4, number % 4 + 1, bias=number % 11 + 1)
    q = dt.quantize(x, SCHEMES[number % len(SCHEMES)], rounding="stochastic", seed=number)
    arrays = [call(x) for call in CALLS.values()]
    arrays += [dt.round(x.T, own_format), q.codes, dt.dequantize(q), np.array(dt.error_report(x, q))]
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))


def assert_passes_in_a_fresh_process(function, *arguments):
    script = f"import test_endurance; test_endurance.{function.__name__}(*{arguments!r})"
    result = run_python("-c", script, folder=Path(__file__).parent, DTYPES_NUM_THREADS="4")
    assert result.returncode == 0, result.stdout + result.stderr


def work_on_many_threads():
    """The threads go first, so that they also race to fill every cache."""
    signal.alarm(200)
    sys.setswitchinterval(1e-5)
    start = threading.Barrier(32)
    with ThreadPoolExecutor(32, initializer=start.wait) as pool:
        results = list(pool.map(work, [*range(24)] * 4))
    assert results == [*map(work, range(24))] * 4


def test_many_threads_convert_and_quantize_at_once():
    assert_passes_in_a_fresh_process(work_on_many_threads)


def work_in_a_pool(method):
    """The parent has used its helpers just before, and types and `Quantized` travel both ways."""
    context = multiprocessing.get_context(method)
    x = values(64, 64)
    expected = [*map(work, range(9))]
    with ProcessPoolExecutor(3, context, initializer=signal.alarm, initargs=[200]) as pool:
        assert list(pool.map(work, range(9))) == expected
        assert pool.submit(dt.dtype, dt.bfloat16).result() is dt.bfloat16
        q = pool.submit(dt.quantize, x, "nvfp4").result()
        assert np.array_equal(pool.submit(dt.dequantize, q).result(), dt.dequantize(dt.quantize(x, "nvfp4")))
    assert work(0) == expected[0]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_process_pools(method):
    assert_passes_in_a_fresh_process(work_in_a_pool, method)


ADAPTERS = {
    "numpy": np.array,
    "list": np.ndarray.tolist,
    "torch": dt.as_torch,
    "jax": dt.as_jax,
    "dlpack": Exporter,
}


def refused(x):
    try:
        dt.encode(x, "float4_e2m1fn", out=np.empty(1, np.uint8))
    except (TypeError, ValueError):
        return
    raise AssertionError("The call was meant to fail.")


REPEATED = [
    *(call for name, call in CALLS.items() if name != "unpack"),
    lambda x: dt.dequantize(dt.quantize(x, "mxfp4")),
    lambda x: dt.error_report(x, dt.quantize(x, "nvfp4")),
    dt.as_numpy,
    refused,
]


class MallocStatistics(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("fields", ctypes.c_size_t * 10),)


def allocated_bytes():
    """What malloc has handed out, and 16 bytes, the least, for each small Python object."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocStatistics
    _, _, _, _, mapped, _, _, in_heaps, _, _ = mallinfo2().fields
    return mapped + in_heaps + 16 * sys.getallocatedblocks()


def growth(calls, adapt):
    """Each call gets a new array, so a reference that is kept shows as memory."""
    array = values(2, 32)

    def repeat(count):
        for call in islice(cycle(calls), count):
            call(adapt(array.copy()))
        return allocated_bytes()

    before = repeat(2000)
    return repeat(CALL_COUNT) - before


needs_statistics = pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "mallinfo2") or IS_SANITIZED,
    reason="reads the statistics of glibc's malloc",
)
NOISE = 16 * 2**10


@needs_statistics
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_memory_stays_flat(adapter):
    grown = growth(REPEATED, ADAPTERS[adapter])
    print(f"{adapter}: {grown:+} bytes in {CALL_COUNT} calls")
    assert grown < NOISE


@needs_statistics
def test_one_call_that_kept_its_input_would_show():
    assert growth([*REPEATED, [].append], np.array) > NOISE


def broadcast(value, rows):
    return np.broadcast_to(np.full(2**12, value, np.float64), (rows, 2**12))


# A call that ignored Ctrl-C would also raise, as it returned. But by then it would have written 4 GiB,
# which take memory only as they are written, or else run for many minutes.
LONG_CALLS = {
    "cast": lambda: dt.cast(broadcast(0.1, 2**20), "float8_e4m3fn", rounding="stochastic"),
    "quantize": lambda: dt.quantize(broadcast(0.1, 2**21), "mxfp4", rounding="stochastic"),
    "quantize with one scale": lambda: dt.quantize(broadcast(0.1, 2**20), "fp8_tensor"),
    "error_report": lambda: dt.error_report(broadcast(0.1, 2**28), broadcast(0.2, 2**28)),
    "amax": lambda: dt.amax(broadcast(0.1, 2**30)),
}


def interrupt(call):
    start = time.process_time()

    def press_ctrl_c():
        while time.process_time() < start + 0.05:
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        call()


def interrupt_each(threads):
    dt.set_num_threads(threads)
    expected = work(0)
    # A shell has its background jobs ignore SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(120)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name, call in LONG_CALLS.items():
        interrupt(call)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2 * 2**20, name  # KiB
        assert work(0) == expected, name


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(threads):
    assert_passes_in_a_fresh_process(interrupt_each, threads)
