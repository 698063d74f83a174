"""All that can be proved of the CUDA backend without a GPU."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from checks import TOOLS, run_python

import dtypes as dt

ROOT = Path(__file__).parents[2]
ON_HOST = ROOT / "tests/cuda/on_host"
SOURCES = sorted(ROOT.glob("cuda/*.cu"))
FLAGS = ["-std=c++17", f"-I{ROOT}/_fast", f"-I{ROOT}/_fast/include", f"-I{ROOT}/cuda"]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")


def run(*command, folder=None):
    result = subprocess.run(command, cwd=folder, env=TOOLS, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@needs_nvcc
@pytest.mark.parametrize("architecture", [80, 89, 90])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_compiler_output(source, architecture, tmp_path):
    options = ["--fmad=false", f"-arch=sm_{architecture}", "-cubin", "--keep", "-Xptxas=-v"]
    report = run("nvcc", *FLAGS, *options, source, folder=tmp_path)
    kernels = (tmp_path / f"{source.stem}.ptx").read_text().split(".entry ")[1:]
    local_memory = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", report)
    assert local_memory == [("0", "0", "0")] * len(kernels), report

    dense = [kernel for kernel in kernels if re.search("ConvertDense|ConvertTiles", kernel.split("(")[0])]
    assert dense
    for kernel in dense:
        assert re.search(r"ld\.global(\.nc)?\.v4\.[ubf]32", kernel)
        assert re.search(r"st\.global\.v4\.[ubf]32", kernel)
        assert "cvt.rn.bf16x2.f32" in kernel
        assert ("cvt.rn.satfinite.e4m3x2.f32" in kernel) == (architecture >= 89)
    # Any would change a result's last bit. Without `.rn`, a product may be fused with a sum.
    assert not re.findall(r"\S*(?:\.ftz|\.approx)\S*|mul\.f32", "".join(kernels))
    # Only `divide` fuses, on purpose, and these kernels alone can reach it.
    fusing = [kernel.split("(")[0] for kernel in kernels if "fma.rn.f32" in kernel]
    assert all(re.search("ConvertTiles|StoredScales", name) for name in fusing), fusing


def build_on_host(folder):
    """The backend's own sources, compiled by g++ against runtime.h, and the router beside them."""
    (folder / "package/dtypes").mkdir(parents=True)
    (folder / "package/dtypes/_fast").symlink_to(ROOT / "_fast")
    cuda_headers = re.search(r'INCLUDES="-I(.*?)"', run("nvcc", "--dryrun", "-c", SOURCES[0]))[1]
    compiler = ["g++", *FLAGS, "-isystem", cuda_headers, "-I", sysconfig.get_path("include"), "-fPIC"]
    compiler += ["-ffp-contract=off", "-fno-strict-aliasing", "-include", ON_HOST / "runtime.h"]
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    # Without forced inlining, the sanitizers have far less code to instrument.
    run(*compiler, *sanitizers, "-O1", "-Dalways_inline=", "-c", "-xc++", *SOURCES, folder=folder)
    for source, objects in (
        (ROOT / "cuda/binding.pyx", list(folder.glob("*.o"))),
        (ON_HOST / "router.pyx", []),
    ):
        cython = [sys.executable, "-m", "cython", "--cplus", "-3", "-Xcdivision=True,auto_pickle=False"]
        run(*cython, "-Ipackage", source, "-o", "module.cpp", folder=folder)
        run(*compiler, "-shared", "module.cpp", *objects, "-lubsan", "-o", f"{source.stem}.so", folder=folder)


@needs_nvcc
def test_kernels_on_the_host_under_sanitizers(tmp_path):
    build_on_host(tmp_path)
    libraries = [run("g++", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so")]
    result = run_python(
        *("-m", "pytest", "-p", "plugin", "-q", "--capture=sys", "--tb=short", "--maxfail=5"),
        *sorted(ROOT.glob("tests/cuda/gpu/test_*_kernels.py")),
        ON_HOST / "launches.py",
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0",
        PYTHONPATH=os.pathsep.join(map(str, (tmp_path, ON_HOST))),
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout


@pytest.mark.skipif(not dt.cuda.is_built(), reason="built without CUDA")
def test_without_a_device_the_error_says_what_is_missing():
    code = "import dtypes as dt; print(dt.cuda.is_available()); dt.cuda.memory_bandwidth()"
    result = run_python("-c", code, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "False\n"
    assert re.search("RuntimeError: .*(Install an NVIDIA driver|CUDA_VISIBLE_DEVICES)", result.stderr)


def test_without_kernels_the_error_says_how_to_build_them():
    code = "import sys, dtypes as dt; sys.modules['dtypes._fast.cuda'] = None\n"
    result = run_python(
        "-c", code + "print(dt.cuda.is_built(), dt.cuda.is_available()); dt.cuda.memory_bandwidth()"
    )
    assert result.stdout == "False False\n"
    assert re.search("RuntimeError: .*DTYPES_CUDA=required", result.stderr)


@pytest.mark.parametrize(
    ("setting", "has_nvcc", "error"),
    [
        ("off", True, None),
        ("auto", False, None),
        ("required", False, "no working nvcc"),
        ("yes", True, "Use auto, off or required"),
    ],
)
def test_build_setting(setting, has_nvcc, error, tmp_path):
    """Each of these leaves the backend out, or stops the build."""
    command = ["cmake", ROOT, "-GNinja", f"-DPython_EXECUTABLE={sys.executable}", f"-DDTYPES_CUDA={setting}"]
    environment = TOOLS | ({} if has_nvcc else {"CUDACXX": str(tmp_path / "nvcc")})
    environment["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), environment["PATH"]))
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if error:
        assert result.returncode != 0
        assert error in result.stderr
    else:
        assert result.returncode == 0, result.stderr
        assert "binding.pyx" not in (tmp_path / "build.ninja").read_text()
