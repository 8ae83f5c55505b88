PYTHON ?= python3
VENV ?= .venv
MINUTES ?= 60
BIN := $(VENV)/bin

.PHONY: demo test test-xla fuzz corpus patterns lint leaks bench clean
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-plot
	$(BIN)/zymase demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto

test-xla: $(VENV)/has-test
	ZYMASE_TEST_BACKENDS=xla $(BIN)/pytest -q -n auto

fuzz: $(VENV)/has-test
	ZYMASE_CACHE_MB=0 $(BIN)/python -m tests.fuzz run .fuzz --minutes $(MINUTES)
	$(BIN)/python -m tests.native.random_nests 0 1000
	ZYMASE_CACHE_MB=0 $(BIN)/python -m tests.fuzz.integers 0 1000

corpus: $(VENV)/has-test
	$(BIN)/python -m tests.corpus $(ZYMASE_CORPUS)

patterns: $(VENV)/has-test
	$(BIN)/python -m tests.rewrite.manual
	ZYMASE_PATTERN_SEEDS=20000 $(BIN)/pytest -q -n auto tests/rewrite

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

leaks: $(VENV)/has-test
	$(BIN)/python -m benchmarks.leaks

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.compare

clean:
	rm -rf $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one of its extras.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
