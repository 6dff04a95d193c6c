# Needs only Python 3.11 or later and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-live test-providers lint docs benchmarks lock

quickstart: .venv/quickstart
	$(BIN)/evalspec run specs/quickstart.yaml

# A test that hangs fails, with a traceback of every thread.
test: .venv/dev
	$(BIN)/pytest -q -n auto -o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true

test-live: .venv/dev .venv/quickstart
	$(BIN)/pytest -q -m live

# Spends a few cents at each provider whose key is set.
test-providers: .venv/dev
	$(BIN)/pytest -q -rs -m providers tests/providers/test_live.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/python docs/reference/generate.py

benchmarks: .venv/dev
	$(BIN)/python benchmarks/all.py

# After a change to the dependencies in pyproject.toml; needs uv.
LOCK := uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header \
	--no-annotate pyproject.toml requirements/build.in
lock:
	$(LOCK) --extra dev --extra dask -o requirements/dev.txt
	$(LOCK) --extra local -c requirements/dev.txt -o requirements/quickstart.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/dev .venv/quickstart: .venv/%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --require-hashes --no-deps -r $<
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -q evalspec
	touch $@
