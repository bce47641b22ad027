PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks gpu

demo: .venv/.installed
	$(BIN)/hueproof demo

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.installed-dev
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/pip install --quiet --no-deps torch-staintools  # the kornia that it pins cannot be imported with this PyTorch
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/transforms.py
	$(BIN)/python benchmarks/hardening.py
	$(BIN)/python benchmarks/auditing.py cost
	$(BIN)/python benchmarks/streaming.py

gpu: .venv/.installed-dev
	$(BIN)/python -c "import torch; assert torch.accelerator.is_available(), 'PyTorch sees no GPU'"
	$(BIN)/pytest tests/test_devices.py
	$(BIN)/python benchmarks/speed.py resnet small memory canonical

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
