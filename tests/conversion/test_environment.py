"""Results do not depend on the instruction set, the caller's floating-point flags, threads or forks."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from checks import CUSTOM, IS_SANITIZED, MODES, assert_codes, expected_codes, hard_array, options, run_python
from flags import FLAGS, floating_point_flags, needs_flags

import dtypes as dt
from dtypes._fast.cpu import isa
from dtypes._fast.cpu.cores import usable_cores


@needs_flags
@pytest.mark.parametrize("flags", FLAGS)
def test_the_flags_do_change_numpy(flags):
    x = np.array([2.0**-127, 0.1, -0.1] * 20)
    with floating_point_flags(flags):
        narrowed = x.astype(np.float32)
    assert not np.array_equal(narrowed, x.astype(np.float32))


@needs_flags
@pytest.mark.kernels
@pytest.mark.parametrize(
    "source", [dt.float32, dt.float64, dt.bfloat16, dt.int64, dt.float8_e8m0fnu], ids=str
)
def test_flags_change_nothing(source):
    targets = [dt.float64, dt.float32, dt.bfloat16, dt.float16, dt.float8_e4m3fn, dt.float8_e8m0fnu, dt.int8]
    for to in [*targets, dt.int32, *CUSTOM[-4:]]:
        x = hard_array(source, to, 1100)

        def results(x=x, to=to):
            arrays = [dt.encode(part, to, **options(to, mode)) for mode in MODES for part in (x, x[:9])]
            arrays += [dt.round(x, to, nan=2.0**-130), dt.is_exact(x, to), dt.decode(arrays[0], to)]
            return [array.tobytes() for array in arrays]

        expected = results()
        for flags in FLAGS:
            with floating_point_flags(flags):
                actual = results()
            assert actual == expected, (to, flags)


@needs_flags
@pytest.mark.parametrize("flags", FLAGS)
def test_flags_change_nothing_for_python_numbers(flags):
    tiny = np.float32(2.0**-130)
    with floating_point_flags(flags):
        results = [
            dt.round(2.0**-130, dt.bfloat16),
            dt.decode(0x0008, dt.bfloat16),
            dt.encode(5e-324, dt.bfloat16, rounding="toward_positive"),
            dt.encode([tiny, 1.0], dt.bfloat16).tolist(),
            dt.encode(np.nan, dt.bfloat16, nan=tiny),
            dt.encode([2**53 + 1, 0.5], dt.int64).tolist(),
            dt.encode(2**100 - 1, dt.bfloat16, rounding="toward_zero"),
        ]
    assert results == [2.0**-130, 2.0**-130, 1, [8, 0x3F80], 8, [2**53 + 1, 0], 0x717F]


def assert_script_passes(script, **environment):
    result = run_python("-c", f"import os, numpy as np, dtypes as dt\n{script}", **environment)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_flags
def test_workers_do_not_inherit_the_flags():
    assert_script_passes(
        """
from flags import floating_point_flags
x = np.full(2**21, 2.0**-127 + 2.0**-160)
with floating_point_flags("chop and flush"):
    codes = dt.encode(x, dt.float32), dt.encode(-x, dt.bfloat16)
assert (codes[0] == 0x00400000).all() and (codes[1] == 0x8040).all()
""",
        DTYPES_NUM_THREADS="4",
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("parent_is_converting", [False, True])
def test_threads_survive_fork(parent_is_converting):
    """An alarm ends a child that hangs."""
    if parent_is_converting and IS_SANITIZED:
        pytest.skip("AddressSanitizer's own allocator deadlocks in the child of a busy process")
    assert_script_passes(
        f"""
import signal, threading, time
x = np.ones(2**21, np.float32)
def convert():
    return (dt.encode(x, dt.float8_e4m3fn) == 0x38).all()
def keep_converting():
    while not done.is_set():
        dt.encode(x, dt.float8_e4m3fn)
assert convert()
done, statuses = threading.Event(), []
if {parent_is_converting}:
    threading.Thread(target=keep_converting).start()
time.sleep(0.1)
for _ in range(8):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(not convert())
    statuses.append(os.wait()[1])
done.set()
assert statuses == [0] * 8 and convert(), statuses
""",
        DTYPES_NUM_THREADS="4",
    )


def test_a_thread_with_a_small_stack():
    if IS_SANITIZED:
        pytest.skip("AddressSanitizer makes every frame larger")
    assert_script_passes(
        """
import threading
from concurrent.futures import ThreadPoolExecutor
x = np.ones((700, 1000), np.float32)
def errors():
    rounded, q = dt.round(x.T, dt.float8_e4m3fn, rounding="stochastic"), dt.quantize(x, "mxfp4")
    return [dt.error_report(x, y).max_error for y in (rounded.T, q, dt.dequantize(q, dt.bfloat16))]
errors()  # importing takes more stack than converting
threading.stack_size(max(52 << 10, os.sysconf("SC_THREAD_STACK_MIN") if hasattr(os, "sysconf") else 0))
assert ThreadPoolExecutor().submit(errors).result() == [0, 0, 0]
"""
    )


def test_calls_from_several_python_threads(set_threads):
    set_threads(3)
    to = dt.float8_e4m3fn
    x = hard_array(dt.float32, to, 2**19 + 5)
    expected = [expected_codes(x, to, rounding=rounding) for rounding in MODES[:3]]

    def convert(number):
        set_threads(number % 4 + 1)
        assert_codes(dt.encode(x, to, rounding=MODES[number % 3]), expected[number % 3], to)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(convert, range(60)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs processor affinity")
def test_threads_default_to_the_cores_that_the_process_may_use():
    script = """
import os
os.environ.pop("DTYPES_NUM_THREADS", None)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import dtypes
print(dtypes.get_num_threads())
"""
    assert run_python("-c", script).stdout == "1\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        ("0::/hidden/from/the/container", {"cpu.max": "400000 100000\n"}, 4),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "250000\n", "cpu/a/cpu.cfs_period_us": "50000\n"}, 5),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ("2:memory:/a", {"a/cpu.max": "100000 100000\n"}, 64),
    ],
)
def test_threads_respect_a_containers_quota(groups, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in (files | {"groups": f"{groups}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(str(tmp_path / "groups"), str(tmp_path)) == cores


@pytest.mark.skipif(sys.platform != "linux" or usable_cores() < 2, reason="needs affinity, and two cores")
def test_helpers_keep_every_core_and_leave_when_idle():
    assert_script_passes(
        """
import threading, time
x, cores, before = np.ones(2**24, np.float32), os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
seen, done = {}, threading.Event()
def watch():
    while not done.is_set():
        for task in set(os.listdir("/proc/self/task")) - before - {str(threading.get_native_id())}:
            try:
                seen[task] = seen.get(task) or os.sched_getaffinity(int(task)) == cores
            except ProcessLookupError:
                pass
watcher = threading.Thread(target=watch)
watcher.start()
for _ in range(500):
    dt.encode(x, "e4m3", rounding="stochastic")
    if sum(seen.values()) >= 3:
        break
done.set()
watcher.join()
assert sum(seen.values()) >= 3, seen
for _ in range(500):
    time.sleep(0.01)
    if set(os.listdir("/proc/self/task")) == before:
        break
else:
    raise AssertionError("helpers stayed")
""",
        DTYPES_NUM_THREADS="4",
    )


def test_environment_variables_choose_threads_and_instruction_set():
    script = "assert (dt.get_num_threads(), dt._fast.cpu.isa.NAME) == (7, 'baseline')"
    assert_script_passes(script, DTYPES_NUM_THREADS="7", DTYPES_ISA="baseline")


@pytest.mark.parametrize(
    ("name", "value"),
    [("DTYPES_ISA", "avx1024"), ("DTYPES_NUM_THREADS", "many"), ("DTYPES_NUM_THREADS", "0")],
)
def test_bad_environment_variables_are_named(name, value):
    last_line = run_python("-c", "import dtypes", **{name: value}).stderr.splitlines()[-1]
    assert last_line.startswith(("ImportError", "ValueError"))
    assert name in last_line
    assert value in last_line


@pytest.mark.parametrize("name", [name for name in isa.SUPPORTED if name != isa.NAME])
def test_the_other_instruction_sets(name):
    """Run every test marked `kernels` again."""
    # Collecting the other files would import their frameworks for nothing.
    files = [
        file
        for file in Path(__file__).parents[1].rglob("test_*.py")
        if "mark.kernels" in file.read_text("utf-8")
    ]
    arguments = ["-m", "kernels", "-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", *files]
    result = run_python("-m", "pytest", *arguments, DTYPES_ISA=name, PYTEST_ADDOPTS="")
    assert result.returncode == 0, result.stdout + result.stderr
