PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs notebooks

demo: .venv/.ready
	$(BIN)/banditlab run --agent bbb-thompson

test: .venv/.ready
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.ready
	$(BIN)/mkdocs build --strict

notebooks: .venv/.ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --nbmake -n 2 notebooks

.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
