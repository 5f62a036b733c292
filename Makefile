# Every target sets up what it needs: uv in .tools, then Python and the packages in .venv.
PYTHON := 3.10
CONSTRAINTS := constraints/python-$(PYTHON).txt
BIN := .venv/bin
# Where pyenv has the Python, its shim answers only when this names the version.
UV := PYENV_VERSION=$(PYTHON) .tools/bin/uv
PACKAGES := $(filter-out core tests,$(patsubst %/__init__.py,%,$(wildcard */__init__.py)))

.PHONY: install demo test quick lint constraints

install: .venv/installed

demo: install
	$(BIN)/histovote demo

test: lint
	$(BIN)/pytest

quick: install
	$(BIN)/pytest -m "not slow"

# mypy cannot follow setup.py's mapping of folders to packages, so it gets a tree of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/histovote
	cd build/typing/histovote && ln -s $(addprefix ../../../,$(wildcard core/*.py) $(PACKAGES)) .
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p histovote

constraints: .tools/bin/uv
	$(UV) pip compile setup.py --extra dev --python $(PYTHON) --no-header --no-annotate \
		--quiet --output-file $(CONSTRAINTS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: setup.py $(CONSTRAINTS) | .tools/bin/uv
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint $(CONSTRAINTS) \
		--editable ".[dev]"
	touch $@
