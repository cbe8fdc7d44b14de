PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
BENCHMARKS ?= peers calls model_calls adapters redaction delivery desk replay releases

.PHONY: demo test test-stack test-versions test-install lint format bench clean

demo: .venv/.product
	$(BIN)/whichspan demo

test: .venv/.everything
	$(BIN)/pytest --numprocesses auto --ignore tests/stack --ignore tests/install

# Needs Go and micromamba. The programs are built once, into ~/.cache/whichspan.
test-stack: .venv/.everything
	$(BIN)/python -m tests.stack.install
	$(BIN)/pytest tests/stack

test-versions: .venv/.everything
	$(BIN)/python -m tests.versions

test-install: .venv/.everything
	$(BIN)/python -m tests.stack.install
	$(BIN)/pytest tests/install

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.everything
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

bench: .venv/.everything
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

clean:
	rm -rf .venv dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.everything: pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[grpc,evaluate]' --group test --group lint
	touch $@ .venv/.product
