PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint notebooks

demo: .venv/.ready
	$(BIN)/banditlab run --agent bbb-thompson

test: .venv/.ready
	$(BIN)/pytest -n 2

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: .venv/.ready
	$(BIN)/pytest --nbmake notebooks

.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
