PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Outside the clone, so that the next clone finds them. Each is made again when its pins change.
READERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/episeal/readers-$(shell cat requirements/reader-* Makefile | cksum | cut -d' ' -f1)

.PHONY: setup demo test integration exhaustive readers lint reference bench lock

setup: $(READY) examples/recordings

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements/uv.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements/dev.txt --editable .
	$(BIN)/python -m compileall -q scripts
	touch $@

examples/recordings: | $(READY)
	$(BIN)/python -m episeal.demo $@

demo: setup
	$(BIN)/snakemake --cores all

test: $(READY)
	$(BIN)/pytest --numprocesses auto --dist worksteal

# Tests against outside readers, Chromium, Slurm and conda, of failures, and the slowest. .ci/run installs what they need.
integration: $(READY) readers
	EPISEAL_READERS=$(READERS) $(BIN)/pytest --numprocesses 4 --dist loadgroup -m 'integration and not exhaustive'

# Further seeds, routes and sizes of those tests. Run them before a release.
exhaustive: $(READY) readers
	EPISEAL_READERS=$(READERS) $(BIN)/pytest --numprocesses 4 --dist loadgroup -m exhaustive

readers: $(READERS)/lerobot/.ready $(READERS)/numpy/.ready $(READERS)/zarr2/.ready \
	$(READERS)/croissant/.ready $(READERS)/tfds/.ready $(READERS)/lerobot21/.ready $(READERS)/conda/.ready \
	$(READERS)/trainers/.ready

$(READERS)/%/.ready: | requirements/reader-%.txt $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --requirement requirements/reader-$*.txt
	touch $@

# The reference reader, in an environment of its own. It needs micromamba.
$(READERS)/lerobot/.ready: | $(READY)
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge --override-channels \
		python=3.12 'pytorch=2.10.0=cpu*' 'torchvision=0.25.0=cpu*' 'torchcodec=0.10.0=cpu*'
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python 'lerobot[dataset]==0.7.1' h5py==3.16.0
	touch $@

# A folder for PYTHONPATH, which spares a second copy of torch and leaves the reference reader as it is.
$(READERS)/trainers/.ready: | $(READERS)/lerobot/.ready
	$(BIN)/uv pip install --quiet --no-deps --python $(READERS)/lerobot/bin/python --target $(@D) \
		--requirement requirements/reader-trainers.txt
	touch $@

$(READERS)/lerobot21/.ready: | $(READY)
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge --override-channels \
		python=3.11 'pytorch=2.7.1=cpu*' 'torchvision=0.22.0=cpu*'
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python lerobot==0.3.3 datasets==3.6.0
	touch $@

# For `--sdm conda`, which needs the real conda.
$(READERS)/conda/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge --override-channels conda=26.7.3
	touch $@

# Macrodata Refiner, a peer that only the benchmarks need.
$(READERS)/refiner/.ready: | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --requirement requirements/reader-refiner.txt
	touch $@

# `make bench BENCH="merge convert"` runs only those, and BENCH=--write updates docs/performance.md.
bench: $(READY) $(READERS)/lerobot/.ready $(READERS)/refiner/.ready
	$(BIN)/python benchmarks/run.py --peers $(READERS) $(BENCH)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

# The pages and the schema that are made from the code's own definitions.
reference: $(READY)
	$(BIN)/python -m episeal.recipe.reference

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements/dev.txt
