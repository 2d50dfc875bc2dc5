# Everything is installed under .venv/ and .tools/, so deleting those two undoes the set-up.
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
PEERS := benchmarks/.peers
STUDIES := ad-effect plan-test bounce-rate bounce-change recommend

.DEFAULT_GOAL := help
.PHONY: help setup reports test test-spark lint lab data bench lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# Numba's cache misses a change in a kernel that another file's kernel calls, so any change to these clears it.
KERNELS := $(shell grep -rlE '@(parallel_)?kernel|njit' src --include='*.py')

$(READY): pyproject.toml uv.lock $(KERNELS) | $(UV)
	find src -name '*.nb[ic]' -delete
	$(UV) sync --locked --compile-bytecode
	@touch $@

setup: $(READY) ## Install the locked dependencies into .venv

reports: $(READY) ## Run every notebook and render it to reports/
	@set -e; for study in $(STUDIES); do $(BIN)/kikime $$study --out reports/$$study; done

lint: $(READY) ## Check style, types, the direction of imports and the size of folders
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@find src -name '*.py' | xargs -n 1 dirname | sort | uniq -c | awk '$$1 > 12 {print $$2, "holds over 12 source files"; bad = 1} END {exit bad}'

test: lint ## Lint, then run the unit, recovery and end-to-end tests
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

test-spark: | $(UV) ## Check on a Spark cluster of two workers that it counts GA4 events as DuckDB does (needs Java 17)
	UV_PROJECT_ENVIRONMENT=.tools/spark $(UV) run --locked --extra spark pytest -m spark tests/end_to_end/test_spark.py

lab: $(READY) ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

data: $(READY) ## Rebuild the simulated examples in data/
	$(BIN)/python data/rebuild.py

bench: $(READY) $(PEERS)/.ready ## Measure kikime beside its peers (about 20 minutes)
	RSCRIPT=$$(ls $(PEERS)/r/bin/Rscript 2>/dev/null) $(BIN)/python benchmarks/against_peers.py $(PEERS)/python/bin/python

# The peers get environments of their own. lme4 needs R, and so micromamba; without it that row is left out.
$(PEERS)/.ready: benchmarks/peers.txt | $(UV)
	$(UV) venv --quiet --allow-existing $(PEERS)/python
	$(UV) pip install --quiet --python $(PEERS)/python --requirement $<
	if command -v micromamba >/dev/null; then micromamba create -y -q -p $(CURDIR)/$(PEERS)/r -c conda-forge r-lme4; fi
	@touch $@

lock: $(UV) ## Update uv.lock after a change to pyproject.toml
	$(UV) lock
