# `make help` lists the targets and options. docs/reproducing.md explains them.

PYTHON ?= python3
VENV ?= .venv
RECIPE ?= paper
REPLICATES ?= 3
RUNS ?= runs
DATA ?= data
JOBS ?= 1
ifeq ($(GPU),0)
export CUDA_VISIBLE_DEVICES =
else ifeq ($(GPU),)
override GPU := $(shell nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU ' && echo 1)
endif

RUN = $(VENV)/bin/python
READY = $(VENV)/.installed $(if $(call on,GPU),$(VENV)/.installed-gpu)
TABLES = table2 table3 table4 table5 table6 table7 table8 tables baselines sweep
FIGURES = figure3 figure4 figure5 figure6 figure7 figures

# Options reach the programs as single words, whatever they hold.
quoted = '$(subst ','\'',$(value $(1)))'
option = $(if $(value $(2)),--$(1)=$(call quoted,$(2)))
on = $(filter-out 0,$($(1)))
OPTIONS = $(call option,recipe,RECIPE) $(call option,replicates,REPLICATES) $(call option,runs,RUNS) \
	$(call option,method,METHOD) $(call option,n-labeled,N_LABELED) $(call option,seed,SEED) \
	$(call option,data,DATA) $(if $(call on,DOWNLOAD),--download) $(if $(call on,DRY_RUN),--dry-run) \
	$(if $(call on,REUSE),--reuse) $(call option,jobs,JOBS) $(call option,threads,THREADS) $(call option,scheduler,SCHEDULER)
# Python caches each module's bytecode at its first use. Without that, every start would compile TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE
# With a GPU, a program that cannot use it stops and says why.
override REQUIRE_GPU := $(if $(call on,GPU)$(call on,REQUIRE_GPU),1,0)
export REQUIRE_GPU
unexport RUNS DATA METHOD SET N_LABELED SEED SCHEDULER ARCHIVES

.PHONY: help install demo verify test test-small lint data benchmark compare publish report $(TABLES) $(FIGURES)

define HELP
make demo               conditional against hybrid training on MNIST, in about 2 minutes
make verify             score a published model of Table 2, and compare with its record; also RECIPE=best
make test               the test suite
make test-small         train, evaluate, save and reload each method, on the GPU if there is one
make table2 .. table8   a table of the paper; `tables` makes all seven
make figure3 .. figure7 a figure of the paper; `figures` makes all five
make baselines          the CVAE, the GSNN and their blend
make sweep              the search over the tie strength, on validation
make compare            the estimator beside other methods, on real data with few pairs
make benchmark          time the steps against the machine's limit, and the estimator beside its peers
make publish            copy finished records from RUNS to results/, and report
make report             rebuild the tables in results/ from its records
make data               rebuild and verify the binarized MNIST; ARCHIVES=folder works offline
make lint               ruff and mypy
make install            only make .venv, as every target does first; with CUDA if there is a GPU

GPU=0 keeps every target on the CPU, and GPU=1 insists on a GPU.

Options of tables and figures:
  RECIPE=paper|fast|quick|best|smoke  REPLICATES=3  RUNS=runs
  REUSE=1                                         count the published runs too
  METHOD=hybrid,cvae  N_LABELED=5000  SEED=0,1    train only these
  DATA=data  DOWNLOAD=1                           where SVHN and CelebA come from
  JOBS=2  THREADS=1  SCHEDULER=tcp://...  DRY_RUN=1
endef

help:
	@$(info $(HELP)):

$(VENV)/.installed: requirements.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 13) or sys.exit("Python 3.11 to 3.13 is needed: set PYTHON=")'
	@echo "Installing into $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(RUN) -m pip install --quiet --no-compile -r requirements.txt >&2
	@$(RUN) -m pip install --quiet --no-deps --no-build-isolation --editable . >&2
	@touch $@

$(VENV)/.installed-gpu: reproduce/requirements-gpu.txt $(VENV)/.installed
	@echo "Installing CUDA into $(VENV), which takes some gigabytes. GPU=0 does without" >&2
	@$(RUN) -m pip install --quiet -r $< >&2
	@touch $@

install: $(READY)

demo: $(READY)
	@$(RUN) -m bcde_tf demo --out=$(call quoted,RUNS)/demo

verify: $(READY)
	@$(RUN) -m reproduce.reporting.verify $(call option,runs,RUNS) $(if $(filter file,$(origin RECIPE)),,$(call option,recipe,RECIPE))

# A process keeps every program that it compiles, so two that ran all the tests would need over 20 GB.
PYTEST = $(RUN) -m pytest --numprocesses=2 --dist=worksteal -m 'not device_only'
FIRST_TESTS = tests/models
SECOND_TESTS = tests/estimator tests/predictive tests/training
test: $(READY)
	$(PYTEST) $(FIRST_TESTS)
	$(PYTEST) $(SECOND_TESTS)
	$(PYTEST) $(addprefix --ignore=,$(FIRST_TESTS) $(SECOND_TESTS))

test-small: $(READY)
	$(RUN) -m pytest -s tests/test_device.py

lint: $(READY)
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy

data: $(READY)
	@$(RUN) -m bcde_tf.data.images.mnist $(if $(value ARCHIVES),$(call quoted,ARCHIVES))

$(TABLES) $(FIGURES): $(READY)
	@$(RUN) -m reproduce $@ $(OPTIONS)

# The peers need PyTorch, so they get an environment of their own. Its packages also hold the data.
$(VENV)/peers/.installed: reproduce/comparison/requirements.txt reproduce/comparison/without-dependencies.txt
	@echo "Installing the peers and the data into $(VENV)/peers" >&2
	@$(PYTHON) -m venv $(VENV)/peers
	@$(VENV)/peers/bin/python -m pip install --quiet -r $< >&2
	@$(VENV)/peers/bin/python -m pip install --quiet --no-deps -r $(word 2,$^) >&2
	@touch $@

compare: $(READY) $(VENV)/peers/.installed
	@$(RUN) -m reproduce.comparison --peers=$(VENV)/peers/bin/python $(call option,runs,RUNS) \
		$(call option,method,METHOD) $(call option,set,SET) $(call option,pairs,N_LABELED) $(call option,seed,SEED) \
		$(call option,jobs,JOBS)

benchmark: $(READY)
	@$(RUN) -m reproduce.measuring.benchmark $(call option,runs,RUNS)
	@$(RUN) -m reproduce.measuring.interfaces $(call option,runs,RUNS)
	@$(RUN) -m reproduce.measuring.estimator $(call option,runs,RUNS)

publish: $(READY)
	@$(RUN) -m reproduce.reporting.report $(call option,publish,RUNS)

report: $(READY)
	@$(RUN) -m reproduce.reporting.report
