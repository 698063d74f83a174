# Every target sets up what it needs in $(VENV).
VENV ?= .venv
BASE_PYTHON ?= python3
NEWEST_PYTHON ?= python3
BUILD_OPTIONS ?= -Cbuild-dir=build/editable
PYTHON := $(VENV)/bin/python
GPU_PYTHON := $(shell command -v python3)
export PATH := $(abspath $(VENV))/bin:$(PATH)
# Otherwise the build asks for the compiler that built Python, which may not be installed.
ifeq ($(origin CXX),default)
export CXX := c++
endif

.PHONY: build demo bench sweep test lint exhaustive models sanitize tosa-check gpu-check
.PHONY: docs wheels windows-check macos-check gguf-check endurance install-check aarch64-check versions-check oldest-check newest-check
# A failed `venv` leaves a Python without pip.
.DELETE_ON_ERROR:

$(PYTHON):
	@$(BASE_PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Put Python 3.11 or later on PATH as python3.")'
	$(BASE_PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

build: $(VENV)/build.installed
	$(PYTHON) -m pip install --quiet --no-build-isolation --no-deps $(BUILD_OPTIONS) -e .

test: build $(VENV)/dev.installed
	HF_HUB_OFFLINE=1 $(PYTHON) -m pytest -n auto

docs: build $(VENV)/docs.installed
	$(PYTHON) -P -m sphinx --quiet --fail-on-warning --fresh-env docs build/site

demo: build
	$(PYTHON) docs/examples/demo.py

bench: build $(VENV)/dev.installed
	for name in casts scaled training libraries lookups tosa; do $(PYTHON) benchmarks/$$name.py || exit; done

sweep: build $(VENV)/dev.installed
	$(PYTHON) benchmarks/sweep.py

exhaustive: build
	PYTHONPATH=tests/support $(PYTHON) tests/conversion/exhaustive.py

models: build $(VENV)/dev.installed
	$(PYTHON) -m pip install --quiet --no-deps --no-build-isolation --upgrade --target build/owners -r requirements/owners.txt
	PYTHONPATH=build/owners $(PYTHON) -m pytest -s $(addprefix tests/checkpoint/,real_models.py owners.py engines.py)
	$(PYTHON) -m pytest -m hub
	$(PYTHON) tests/checkpoint/architectures.py

endurance: build $(VENV)/dev.installed
	ENDURANCE_CALLS=1000000 $(PYTHON) -m pytest -s tests/libraries/test_endurance.py

install-check: $(VENV)/install.installed
	$(PYTHON) -m pytest -sv --noconftest tests/installation/routes.py

# LLAMA_CPP names the folder with llama.cpp's bin/ and lib/, such as a conda-forge environment.
gguf-check: build $(VENV)/dev.installed
	$(PYTHON) -m pytest tests/checkpoint/llama_cpp.py

# The newest JAX needs a newer Python than dtypes does: name one in NEWEST_PYTHON.
versions-check: oldest-check newest-check
newest-check: BASE_PYTHON = $(NEWEST_PYTHON)
oldest-check newest-check: %-check:
	DTYPES_CUDA=off $(MAKE) build .venv-$*/$*.installed VENV=.venv-$* BASE_PYTHON=$(BASE_PYTHON) \
	  BUILD_OPTIONS=-Cbuild-dir=build/$*
	PATH=$(abspath .venv-$*)/bin:$$PATH python -m pytest -n auto tests/libraries

wheels windows-check aarch64-check macos-check: $(VENV)/build.installed $(VENV)/release.installed

wheels:
	$(PYTHON) release/wheels.py

windows-check:
	tests/installation/windows.sh
	build/windows/python -m pytest -n auto tests/conversion tests/scaled tests/checkpoint \
	  --ignore tests/checkpoint/test_transformers.py

# It only compiles.
macos-check:
	$(PYTHON) release/wheels.py --platform macos --python 3.13

aarch64-check:
	tests/installation/aarch64.sh
	$(PYTHON) tests/installation/vectorised.py build/aarch64/python $(LLVM_MCA)
	build/aarch64/python -m pytest -n auto -m kernels $(shell grep -l mark.kernels tests/*/test_*.py)

# Needs gcc. Python is not instrumented, so the run-time libraries are preloaded and its leaks are ignored.
sanitize:
	$(MAKE) build .venv-sanitize/dev.installed VENV=.venv-sanitize \
	  BUILD_OPTIONS="-Cbuild-dir=build/sanitize -Ccmake.define.DTYPES_SANITIZE=ON -Cinstall.strip=false"
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
	  .venv-sanitize/bin/python -m pytest -n auto --capture=sys

# Arm's reference model replaces NumPy and ml_dtypes with older ones, so it goes in after the build tools.
tosa-check:
	$(MAKE) .venv-tosa/build.installed VENV=.venv-tosa
	$(MAKE) .venv-tosa/tosa.installed VENV=.venv-tosa
	$(MAKE) build VENV=.venv-tosa BUILD_OPTIONS=-Cbuild-dir=build/tosa
	.venv-tosa/bin/python -m pytest tests/toolkits/tosa_reference_model.py

# Downloads nothing: GPU_PYTHON must have the build tools, pytest, Hypothesis and a CUDA build of torch.
# Without its memory pool, torch gives each tensor bounds that compute-sanitizer can see.
gpu-check: export PYTHONPATH := $(abspath build/gpu/site)
gpu-check: export XLA_PYTHON_CLIENT_PREALLOCATE := false
gpu-check:
	rm -rf $(PYTHONPATH)
	DTYPES_CUDA=required $(GPU_PYTHON) -m pip install --quiet --no-index --no-build-isolation --no-deps \
	  -Cbuild-dir=build/gpu/cmake --target $(PYTHONPATH) .
	$(GPU_PYTHON) -P -c "import dtypes; dtypes.cuda.memory_bandwidth(); assert dtypes.cuda.is_available()"
	$(GPU_PYTHON) -P -m pytest tests/cuda/gpu tests/project/test_native.py::test_rounding_in_a_kernel_equals_pythons
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --report-api-errors no \
	  $(GPU_PYTHON) -P -m pytest -q tests/cuda/gpu/test_*_kernels.py -k "not every and not past_32_bits"
	$(GPU_PYTHON) benchmarks/gpu.py

lint: $(VENV)/build.installed $(VENV)/dev.installed
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(VENV)/bin/cython-lint $(shell find _fast cuda docs tests -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' 2>/dev/null)
	$(PYTHON) -m mypy
