"""The headers and the .pxd, as another project builds against them."""

import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checks import MODES, TOOLS

import dtypes as dt
from dtypes._formats.types import TYPES

TESTS = Path(__file__).parent
PROBE = TESTS / "native_probe.cpp"
ENCODABLE = [t for t in TYPES.values() if t.kind == "float" or (t.kind == "int" and t.bits not in (31, 64))]
NO_CODE, SEED = 2**64 - 1, 7
needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")


def build(compiler, *arguments):
    command = [compiler, "-std=c++17", f"-I{dt.get_include()}", *map(str, arguments)]
    return subprocess.run(command, env=TOOLS, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module", params=["g++", "clang++", "nvcc"])
def probe(request, tmp_path_factory):
    compiler = request.param
    if shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler}")
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    if compiler == "nvcc":
        flags = ["-x", "cu", "-Werror", "all-warnings", "-Xcompiler", "-fPIC"]
    else:
        flags = ["-Wall", "-Wextra", "-Werror", "-fPIC"]
    result = build(compiler, "-O1", "-shared", *flags, PROBE, "-o", library)
    assert result.returncode == 0, result.stderr
    loaded = ctypes.CDLL(str(library))
    loaded.type_name.restype = loaded.name_in.restype = ctypes.c_char_p
    return loaded


def native_rounding(probe, x, t, mode, saturate, on_device=False):
    codes, values = np.empty(x.size, np.uint64), np.empty(x.size, np.float64)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, codes, values)]
    arguments = (x.itemsize, x.size, list(TYPES).index(t.name), MODES.index(mode), saturate, SEED, on_device)
    if probe.round_all(*pointers, *arguments):
        assert not dt.cuda.is_available(), "the kernel failed"
        pytest.skip("needs a GPU")
    return codes, values


def samples(source):
    rng = np.random.default_rng(0)
    unsigned = f"u{np.dtype(source).itemsize}"
    anything = rng.integers(0, np.iinfo(unsigned).max, 2000, dtype=unsigned).view(source)
    ties = rng.integers(-4096, 4096, 2000) * 2.0 ** rng.integers(-30, 40, 2000)
    tiny = rng.normal(size=500) * 2.0 ** rng.integers(-152, -120, 500)
    x = np.concatenate([[0.0, -0.0, np.inf, -np.inf], ties, tiny]).astype(source)
    return np.concatenate([x, anything[~np.isnan(anything)]])


def check_rounding(probe, source, on_device):
    x = samples(source)
    for t in ENCODABLE:
        for mode in MODES:
            for saturate in (False, True):
                codes, values = native_rounding(probe, x, t, mode, saturate, on_device)
                seed = {"seed": SEED} if mode == "stochastic" else {}
                expected = dt.encode(x, t, rounding=mode, saturate=saturate, **seed)
                case = f"{t} {mode} {saturate=}"
                np.testing.assert_array_equal(codes, expected, err_msg=case)
                np.testing.assert_array_equal(values, dt.decode(expected, t, to="float64"), err_msg=case)


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_rounding_equals_pythons(probe, source):
    check_rounding(probe, source, on_device=False)


@pytest.mark.parametrize("probe", ["nvcc"], indirect=True)
def test_rounding_in_a_kernel_equals_pythons(probe):
    for source in (np.float32, np.float64):
        check_rounding(probe, source, on_device=True)


def test_no_code_where_there_is_no_answer(probe):
    for t in TYPES.values():
        codes, values = native_rounding(probe, np.array([np.nan, 1.0]), t, "nearest_even", False)
        assert np.isnan(values[0])
        assert (codes == NO_CODE).tolist() == [not t.has_nan, t not in ENCODABLE], t


def test_tables_equal_pythons(probe):
    names = list(TYPES)
    for i, t in enumerate(TYPES.values()):
        assert (probe.type_name(i).decode(), probe.bits(i), probe.itemsize(i)) == (t.name, t.bits, t.itemsize)
        references = dt.systems.cross_reference(t)
        for j, system in enumerate(dt.systems.NAMES):
            name, number, _ = references.get(system, (None, None, False))
            assert probe.name_in(i, j) == (name and name.encode())
            assert probe.code_in(i, j) == (-1 if number is None else number)
        if "dlpack" in references:
            assert probe.dlpack_type(*dt.translate(t, to="dlpack")) == i
    for j, system in enumerate(dt.systems.NAMES):
        for number in [*range(-2, 140), 1000, 1001]:
            try:
                expected = names.index(dt.dtype(number, system).name)
            except ValueError:
                expected = len(names)
            assert probe.type_in(number, j) == (len(names) if system == "torch" else expected)


@pytest.mark.parametrize(("argument", "compiles"), [("1.0", True), ("1LL", False), ("1.0L", False)])
def test_values_that_would_round_twice_do_not_compile(tmp_path, argument, compiles):
    source = tmp_path / "twice.cpp"
    source.write_text(f"#include <dtypes/dtypes.h>\nauto code = dtypes::encode({argument}, dtypes::float16);")
    assert (build("c++", "-fsyntax-only", source).returncode == 0) is compiles


@needs_nvcc
def test_cuda_codes_equal_library_types_h(tmp_path):
    # CUDA_R_8F_UE5M3 is newer than some toolkits, so the names come from the installed header.
    source = tmp_path / "library.cpp"
    source.write_text("#include <library_types.h>\n")
    names = set(re.findall(r"\bCUDA_[RC]_\w+", build("nvcc", "-E", source).stdout))
    names &= set(dt.systems.cuda.__members__)
    assert len(names) >= 30
    checks = [f"static_assert({name} == {dt.systems.cuda[name].value});" for name in names]
    checks += [f"static_assert(int({name}) == dtypes::systems::cuda::{name});" for name in names]
    source.write_text("\n".join(["#include <library_types.h>", "#include <dtypes/dtypes.h>", *checks]))
    result = build("nvcc", "-c", source, "-o", tmp_path / "library.o")
    assert result.returncode == 0, result.stderr


def test_example_extension_builds_and_runs(tmp_path, monkeypatch):
    shutil.copytree(TESTS.parents[1] / "docs/examples/extension", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("CXXFLAGS", "-O0 -g0")
    command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    monkeypatch.syspath_prepend(tmp_path)
    import torch_bridge

    c10 = dt.systems.c10
    assert torch_bridge.cuda_type(c10.BFloat16) == (14, 2)
    with pytest.raises(ValueError, match="no type for float8_e4m3fnuz"):
        torch_bridge.cuda_type(c10.Float8_e4m3fnuz)
    values = np.array([0.3, 1000.0, -17.0])
    torch_bridge.round_in_place(values, c10.Float8_e4m3fn)
    assert values.tolist() == [0.3125, 448.0, -16.0]
