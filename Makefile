# Every target sets up what it needs in $(VENV).
VENV ?= .venv
PYTHON := $(VENV)/bin/python
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: build test lint

$(PYTHON):
	python3 -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

build: $(VENV)/build.installed
	$(PYTHON) -m pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=build/editable -e .

test: build $(VENV)/dev.installed
	$(PYTHON) -m pytest -n auto

lint: $(VENV)/build.installed $(VENV)/dev.installed
	ruff check .
	ruff format --check .
	cython-lint $(shell find _fast cuda docs tests -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' 2>/dev/null)
	$(PYTHON) -m mypy
