PYTHON ?= python3
BIN := .venv/bin
export MPLBACKEND ?= agg
# Each test worker has a core to itself.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: benchmark demo docs test test-install test-oldest

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAKE) docs
	$(ONE_THREAD) $(BIN)/pytest -n auto --dist worksteal

docs: .venv/installed
	rm -rf docs/_build docs/auto_examples docs/generated
	$(ONE_THREAD) $(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build

# The old releases go in a folder that shadows the development ones.
test-oldest: .venv/installed
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv/oldest -r requirements-oldest.txt
	PYTHONPATH=$(CURDIR)/.venv/oldest $(ONE_THREAD) $(BIN)/pytest -n auto --dist worksteal

test-install: .venv/installed
	tests/install.sh $(CURDIR)/$(BIN)/python

benchmark: .venv/installed
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/table.py

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
