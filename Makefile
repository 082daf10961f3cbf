PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test examples lint docs notebooks experiments bench bench-gpu

demo: $(VENV)/.experiments
	$(BIN)/python -m experiments.demo

# The tests are mostly compile time, so a worker takes whole files, and workers share a cache.
test: export JAX_COMPILATION_CACHE_DIR = $(VENV)/jax-cache
test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile \
		--jaxtyping-packages=jaxunsup,beartype.beartype

# Every experiment at its quick size, every notebook, and the README from an installed package.
examples: export JAX_COMPILATION_CACHE_DIR = $(VENV)/jax-cache
examples: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 tests/examples.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --quiet

notebooks: $(VENV)/.dev
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

# `make experiments ONLY="moons rates"` runs those at full size, and gives the manual their figures.
EXPERIMENTS = moons segmentation rates consistency growth overfitting classification
experiments: $(VENV)/.experiments
	set -e; for name in $(or $(ONLY),$(EXPERIMENTS)); do \
		$(BIN)/python -m experiments.$$name; cp results/full/$$name.png docs/figures; done

# `make bench ONLY="ncut.graphs rbm"` runs the benchmarks whose names contain those words,
# and gives the performance page their tables.
bench: export JAX_PLATFORMS = cpu
bench: $(VENV)/.bench
	$(BIN)/python -m experiments.benchmarks --page docs/performance.md $(ONLY)

# The contenders share the card, so JAX must not take most of its memory at the start.
bench-gpu: export XLA_PYTHON_CLIENT_PREALLOCATE = false
bench-gpu: export JAX_PLATFORMS = cuda,cpu
bench-gpu: $(VENV)/.bench
	$(BIN)/python -m experiments.benchmarks --gpu $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
