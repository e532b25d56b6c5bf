PYTHON ?= python3
BIN := .venv/bin
SLOW := $(addprefix tests/,devices experiments measure models runs sweeps)

.PHONY: install demo test test-slow lint docs docs-test

install: .venv/installed

demo: install
	$(BIN)/esbounds demo

test: install
	XLA_LEVEL=0 $(BIN)/pytest --numprocesses 2 --dist loadfile $(addprefix --ignore=,$(SLOW))

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(SLOW)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

docs-test: install
	$(BIN)/pytest tests/manual/test_pages.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[dev,docs]'
	touch $@
