# Every target sets up what it needs in $(VENV).
VENV ?= .venv
BUILD_OPTIONS ?= -Cbuild-dir=build/editable
PYTHON := $(VENV)/bin/python
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: build test lint exhaustive sanitize

$(PYTHON):
	python3 -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

build: $(VENV)/build.installed
	$(PYTHON) -m pip install --quiet --no-build-isolation --no-deps $(BUILD_OPTIONS) -e .

test: build $(VENV)/dev.installed
	$(PYTHON) -m pytest -n auto

exhaustive: build
	$(PYTHON) tests/exhaustive.py

# Needs gcc. Python is not instrumented, so the run-time libraries are preloaded and its leaks are ignored.
sanitize:
	$(MAKE) build .venv-sanitize/dev.installed VENV=.venv-sanitize \
	  BUILD_OPTIONS="-Cbuild-dir=build/sanitize -Ccmake.define.DTYPES_SANITIZE=ON -Cinstall.strip=false"
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
	  .venv-sanitize/bin/python -m pytest --capture=sys

lint: $(VENV)/build.installed $(VENV)/dev.installed
	ruff check .
	ruff format --check .
	cython-lint $(shell find _fast cuda docs tests -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' 2>/dev/null)
	$(PYTHON) -m mypy
