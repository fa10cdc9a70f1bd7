PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
PIP = .venv/bin/python -m pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: run install test lint gpu

run: install
	.venv/bin/earmark serve --host $(HOST) --port $(PORT)

install: .venv/.installed

test: .venv/.installed-dev
	.venv/bin/pytest -n auto --maxprocesses 8 --dist loadfile

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Everything that needs a GPU. Without one, `make test` skips those tests and says so.
gpu: test
	.venv/bin/python -m benchmarks.gpu
	.venv/bin/python -m benchmarks.workers 1 8 --device cuda
	.venv/bin/python -m benchmarks.training

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable '.[dev]'
	touch $@ .venv/.installed
