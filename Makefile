PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo gpu-check test test-cluster test-gpu test-hub test-manual test-kernel test-install test-macos-wheels test-slurm lint format reference

install: $(INSTALLED)

# pip compiles on one core, and the packages' own tests too. Like pip, we pass over a file
# that is written for another Python.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib gele_ray || true
	touch $@

demo: $(INSTALLED)
	$(BIN)/gele-ray sweep demo --executor ray

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup

# Slow: faults, jobs and autoscaling on several nodes. Run it after a change to gele_ray/cluster/.
test-cluster: $(INSTALLED)
	$(BIN)/pytest -m cluster

# Slow: real models on real data, with 1.5 GB of downloads. Run it after a change to their families.
test-hub: $(INSTALLED)
	$(BIN)/pytest -m hub -rP tests/models

# Slow: the manual's examples as printed, on real data. Run it after a change to what they print.
test-manual: $(INSTALLED)
	$(BIN)/pytest -m hub tests/manual

# The Triton kernel, in Triton's interpreter. Apart, as the CPU build of torch comes without Triton.
test-kernel: $(INSTALLED)
	test -d .venv/triton || $(BIN)/pip install --quiet --no-deps --target .venv/triton triton==3.7.1
	PYTHONPATH=.venv/triton $(BIN)/pytest tests/models/test_window_kernel.py

# On a machine with a GPU. Run it after a change to a model's GPU path.
test-gpu: $(INSTALLED)
	$(BIN)/pytest -m gpu -n 4

# Every family on this machine's GPU, offline. It installs nothing: without .venv it takes PYTHON.
gpu-check:
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

# Slow: cluster/slurm.sbatch on a one-machine Slurm. It needs root, slurm-wlm and munge.
test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm -rs tests/cluster

# Slow: two new environments. Run it after a change to the packaging.
test-install: $(INSTALLED)
	tests/install.sh

# Whether every dependency, with all extras, has a wheel for macOS 14 on Apple's processors.
test-macos-wheels: $(INSTALLED)
	$(BIN)/pip install --quiet uv
	for python in 3.11 3.14; do \
	  MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet --system-certs pyproject.toml --all-extras -c constraints.txt \
	    --only-binary :all: --python-platform aarch64-apple-darwin --python-version $$python >/dev/null || exit; \
	done

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# The manual's pages of flags and settings, from the code's help.
reference: $(INSTALLED)
	$(BIN)/python docs/make_reference.py
