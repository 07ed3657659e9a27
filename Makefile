PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-cluster test-install lint format

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/gele-ray sweep demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup

# Slow: faults, jobs and autoscaling on several nodes. Run it after a change to gele_ray/sweep/.
test-cluster: $(INSTALLED)
	$(BIN)/pytest -m cluster tests/cluster

# Slow: two new environments. Run it after a change to the packaging.
test-install: $(INSTALLED)
	tests/install.sh

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
