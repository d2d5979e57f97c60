PYTHON ?= python3
BIN := .venv/bin
TOO_OLD := banditlab needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12

.PHONY: demo test lint docs notebooks tutorials figures postgres browser

demo: .venv/.ready
	$(BIN)/banditlab run --agent bbb-thompson --agent eps-greedy --steps 20000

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

tutorials: .venv/.ready
	OMP_NUM_THREADS=1 $(BIN)/python docs/tutorials.py

FIGURES := leaderboard tables headline backbone literature exploring calibration change pondering \
	budgets catalogue log_coverage log_verdicts log_faults service_regret request_speed service_speed \
	run_speed layer_speed growth large_table large_log ablations studies

figures: .venv/.ready
	for name in $(FIGURES); do $(BIN)/python benchmarks/$$name.py || exit; done

# Without these two, the tests that need them skip. The first also starts a server to try things on.
postgres: .venv/.ready
	.ci/install postgresql
	$(BIN)/python tests/postgres.py

browser:
	.ci/install chromium-headless-shell

.venv/.ready: pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("$(TOO_OLD)")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv || (rm -rf .venv; false)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
