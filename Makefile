PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
PIP = .venv/bin/python -m pip install --disable-pip-version-check --constraint constraints.txt

# On Linux, PyTorch's default build brings about 3 GB of CUDA, which only NVIDIA's driver can use.
# `make run CPU_TORCH_INDEX=` takes the default build all the same.
NVIDIA_DRIVER = $(wildcard /proc/driver/nvidia)$(shell command -v nvidia-smi)
ifeq ($(shell uname -s)$(NVIDIA_DRIVER),Linux)
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
endif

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

# One command, so that pip installs both or neither: the default torchaudio does not import beside
# a CPU build of torch. The installs below find their pins met, and keep these builds.
.venv/.cpu-torch-tried: constraints.txt | .venv/bin/python
ifneq ($(CPU_TORCH_INDEX),)
	$(PIP) --no-deps --retries 0 --timeout 10 --index-url $(CPU_TORCH_INDEX) torch torchaudio \
		|| echo "The error above only means that PyTorch's CPU builds are out of reach. Taking its default builds."
endif
	touch $@

.venv/.installed: pyproject.toml .venv/.cpu-torch-tried
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml .venv/.cpu-torch-tried
	$(PIP) --editable '.[dev]'
	touch $@ .venv/.installed
