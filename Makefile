PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Compiling every module of every dependency takes minutes, so only those that are used are compiled.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
COMPILE := $(BIN)/python tools/compile_imports.py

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
	$(COMPILE)
	touch $@

.venv/.installed-dev: .venv/.installed $(wildcard plugins/*/pyproject.toml)
	$(INSTALL) --editable '.[dev]' $(addprefix --editable ,$(wildcard plugins/*))
	$(COMPILE) pytest hypothesis
	touch $@
