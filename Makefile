PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test test-system test-slow lint docs tutorial

demo: $(VENV)/.ready
	$(VENV)/bin/aarm recover --out results

test: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -n auto

test-system: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -n auto -m 'system and not slow'

test-slow: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -m slow

lint: $(VENV)/.ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/.docs-ready
	$(VENV)/bin/python scripts/reference.py
	$(VENV)/bin/python scripts/tutorial.py --text
	$(VENV)/bin/mkdocs build --strict

tutorial: $(VENV)/.ready
	$(VENV)/bin/python scripts/tutorial.py

$(VENV)/.docs-ready: $(VENV)/.ready
	$(VENV)/bin/python -m pip install --quiet --editable ".[docs]"
	touch $@

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable ".[test,lint]"
	touch $@
