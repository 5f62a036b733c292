# Every target sets up what it needs: uv in .tools, then Python and the packages in .venv.

# TFX 1.21 (Python 3.11) has wheels for macOS and for glibc 2.39 or later. TFX 1.16 needs 3.10.
PYTHON ?= $(shell getconf GNU_LIBC_VERSION 2>/dev/null | grep -qE ' 2\.([12][0-9]|3[0-8])$$' \
	&& echo 3.10 || echo 3.11)
VENV ?= .venv
CONSTRAINTS := constraints/python-$(PYTHON).txt
BIN := $(VENV)/bin
# Where pyenv has the Python, its shim answers only when this names the version.
UV := PYENV_VERSION=$(PYTHON) .tools/bin/uv
PACKAGES := $(filter-out core tests,$(patsubst %/__init__.py,%,$(wildcard */__init__.py)))
END_TO_END := tests/pipeline/test_image_pipeline.py tests/pipeline/test_table_pipeline.py \
	tests/kubeflow/test_command.py tests/kubeflow/test_launcher.py

.PHONY: install demo test quick lint end-to-end end-to-end-newest test-install bench constraints

install: $(VENV)/installed

demo: install
	$(BIN)/histovote demo

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

quick: install
	$(BIN)/pytest -n 2 -m "not slow"

end-to-end: install
	$(BIN)/pytest -n 2 --dist worksteal $(END_TO_END)

# TFX 1.21 on a Linux that is too old for it. Needs root and debootstrap.
end-to-end-newest: .tools/bin/uv
	tests/in_debian_13.sh make end-to-end PYTHON=3.11 VENV=.venv-3.11

test-install: .tools/bin/uv
	UV="$(CURDIR)/.tools/bin/uv" PYTHON=$(PYTHON) tests/install.sh

bench: install
	$(BIN)/python benchmarks/run.py

# mypy cannot follow setup.py's mapping of folders to packages, so it gets a tree of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/histovote
	cd build/typing/histovote && ln -s $(addprefix ../../../,$(wildcard core/*.py) $(PACKAGES)) .
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p histovote

constraints: .tools/bin/uv
	for python in 3.10:x86_64-manylinux_2_36 3.11:x86_64-manylinux_2_39; do \
		$(UV) pip compile setup.py --extra dev --python $(PYTHON) --python-version $${python%:*} \
			--python-platform $${python#*:} --no-header --no-annotate --quiet \
			--output-file constraints/python-$${python%:*}.txt || exit; \
	done

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

$(VENV)/installed: setup.py $(CONSTRAINTS) | .tools/bin/uv
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(VENV)
	$(UV) pip install --quiet --python $(VENV) --compile-bytecode --constraint $(CONSTRAINTS) \
		--editable ".[dev]"
	touch $@
