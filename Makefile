PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Compiling modules as they are first used is far quicker than compiling them all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs unit

demo: $(VENV)/.product
	$(BIN)/tercet demo

test: $(VENV)/.dev
	$(MAKE) -j2 lint docs unit

unit: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --quiet

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
