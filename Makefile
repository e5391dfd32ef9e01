PYTHON ?= python3
VENV ?= .venv
# Passed on to the program that a target runs, as in: make test ARGS="-k scan"
ARGS ?=

BIN := $(VENV)/bin

# Packages are installed without bytecode, so each new process would compile NumPy and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-arm lint docs bench fuzz clean

demo: $(VENV)/has-examples
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses logical --dist worksteal $(ARGS)

test-arm: $(VENV)/has-test build/arm/bin/python
	sh tests/arm/run.sh build/arm $(BIN)/python $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/has-bench
	$(BIN)/python -m bench --record $(ARGS)

fuzz: $(VENV)/has-test
	$(BIN)/python -m tests.fuzz $(ARGS)

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

build/arm/bin/python: pyproject.toml tests/arm/setup.sh | $(BIN)/pip
	sh tests/arm/setup.sh build/arm $(BIN)/python

# Each target installs only the extra that it needs.
$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
