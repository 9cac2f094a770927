PYTHON ?= python3
VENV ?= .venv

PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/bin/pytest -q -n auto --dist loadfile $(TESTS)

.PHONY: test-slow demo test lint docs test-versions test-lowest test-newest

demo: $(VENV)/.plain
	$(VENV)/bin/equipoise solve hunt --avoid 011,101,110,111
	$(VENV)/bin/equipoise solve network-flow --concept potential

test: $(VENV)/.dev
	$(call PYTEST,$(VENV)) -m "not slow"

test-slow: $(VENV)/.dev
	$(call PYTEST,$(VENV)) -m slow

# The tests again, with every dependency at its lower bound and then at its latest release.
test-versions: test-lowest test-newest
test-lowest: RELEASE = 3.11
test-lowest: RESOLUTION = lowest-direct
test-newest: RELEASE = 3.13
test-newest: RESOLUTION = highest
test-lowest test-newest: $(VENV)/bin/uv
	$(VENV)/bin/uv venv --quiet --clear --python $(RELEASE) $(VENV)/$@
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/$@ --resolution $(RESOLUTION) --editable '.[test]'
	$(call PYTEST,$(VENV)/$@)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/.dev
	PATH="$(abspath $(VENV))/bin:$$PATH" mkdocs build --strict

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/bin/uv: | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet uv

$(VENV)/.plain: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet $(PIP_FLAGS) --editable '.[dev]'
	touch $@
