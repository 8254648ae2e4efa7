PYTHON ?= python3
# MindSpore has no build for a later one.
PEERS_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: demo test test-cuda lint hooks bench catalogue docs peers

demo: .venv/.installed
	$(BIN)/torch-minddata demo

test: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses auto

test-cuda: .venv/.installed-dev .venv/.installed-bench
	$(BIN)/python -c 'import torch; print(torch.cuda.get_device_name())'
	$(BIN)/pytest -q -m cuda
	$(BIN)/python -m benchmarks.overlap
	$(BIN)/python -m benchmarks.scaling

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

hooks: .venv/.installed-dev
	$(BIN)/pre-commit install

bench: .venv/.installed-bench peers
	$(BIN)/python -m benchmarks.sources --chart docs/speed.svg
	$(BIN)/python -m benchmarks.sources --cold STL ImageFolder TED ', blobs'
	$(BIN)/python -m benchmarks.gil
	$(BIN)/python -m benchmarks.call_styles
	$(BIN)/python -m benchmarks.large
	$(BIN)/python -m benchmarks.samplers
	$(BIN)/python -m benchmarks.overlap
	$(BIN)/python -m benchmarks.fidelity

catalogue: .venv/.installed
	{ printf '# Catalogue of sources\n\n`make catalogue` writes this page from the code. [Sources](sources.md) has what holds for all.\n\n'; \
	  $(BIN)/torch-minddata list --markdown; } > docs/catalogue.md

docs: .venv/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site

peers: build/peers/.installed

build/peers/.installed: benchmarks/peers.txt
	PYENV_VERSION=3.12 $(PEERS_PYTHON) -m venv build/peers
	build/peers/bin/pip install --requirement $<
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@
