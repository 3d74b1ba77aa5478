PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint install lock figures

demo: install
	$(BIN)/siamese-edge demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadscope

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports --no-logo

# The tables of docs/figures.md.
figures: install
	$(BIN)/python -m benchmarks.figures

install: .venv/installed

.venv/installed: setup.cfg requirements.lock .venv/pyvenv.cfg
	$(UV) pip install --python .venv --compile-bytecode --constraint requirements.lock --editable '.[train,demo,dev]'
	touch $@

# uv finds the Python that .python-version names, or fetches it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

# Outside the checkout, so that pyenv does not ask for that Python first.
$(UV):
	cd / && $(PYTHON) -m venv '$(CURDIR)/.uv'
	.uv/bin/pip install --quiet uv

lock: | $(UV)
	$(UV) pip compile pyproject.toml --extra train --extra demo --extra dev --upgrade --python-version $(file <.python-version) \
		--no-header --no-annotate --quiet --output-file requirements.lock
