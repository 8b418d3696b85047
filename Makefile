PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Compiling modules as they are first used is far quicker than compiling them all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs serving unit

demo: $(VENV)/.product
	$(BIN)/tercet demo

test: $(VENV)/.dev
	$(MAKE) -j2 unit lint docs serving

unit: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --quiet

serving: $(VENV)/.dev
	JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.jax_cache $(BIN)/python predict-only/check.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# uv installs the tools and peers in a fifth of the time that pip takes.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@
