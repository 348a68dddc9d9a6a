PYTHON ?= python3
BIN := .venv/bin
# Compiling every module of every dependency takes minutes, and few of them are ever imported.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/avreid demo -o demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time, torch makes this take a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed $(wildcard plugins/*/pyproject.toml)
	$(INSTALL) --editable '.[dev]' $(addprefix --editable ,$(wildcard plugins/*))
	touch $@
