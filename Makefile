PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.experiments
	$(BIN)/python -m experiments.demo

# The tests are mostly compile time, so a worker takes whole files, and workers share a cache.
test: export JAX_COMPILATION_CACHE_DIR = $(VENV)/jax-cache
test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile \
		--jaxtyping-packages=jaxunsup,beartype.beartype

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `make bench ONLY="ncut.graphs rbm"` runs the benchmarks whose names contain those words.
bench: $(VENV)/.bench
	$(BIN)/python -m experiments.benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
