PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check $(PIP_OPTIONS) --constraint tested-versions.txt --editable

# Tests that start Ray or an AWS client skip unless the network is loopback only. Linux can
# give a command such a network.
LOOPBACK := unshare -rn sh -c 'ip link set lo up && exec "$$@"' sh
OFFLINE = $(if $(shell $(LOOPBACK) echo yes 2>/dev/null),$(LOOPBACK))

export CONFLICT_SCHED_TESTBED ?= $(CURDIR)/build/kubernetes/bin

.PHONY: install develop pins minimums demo test testbed lint docs bench notebooks lab

install: .venv/compiled
develop: .venv/compiled .venv/developed

# The rules are the best that the league finds for its scenarios of these names.
demo: install
	@echo "A cell bound by conflicts, where nash beats the best tuned rule:"
	$(BIN)/conflict-sched compare short-tasks --seeds 5 --sizing root:0.841,solo,nash
	@echo "A cell bound by room, where a tuned rule that also waits for room is as good or better:"
	$(BIN)/conflict-sched compare demo --seeds 20 --sizing patient:0.707,max,nash
	@echo "One of those runs again, with each scheduler as a Ray actor:"
	$(BIN)/conflict-sched run demo --set run.engine=actors

test: develop
	$(OFFLINE) $(BIN)/pytest --numprocesses 2 --dist loadgroup

# All the tests against real Kubernetes servers. `make test` runs a share, if it finds the programs.
testbed: develop build/kubernetes
	$(OFFLINE) $(BIN)/pytest --testbed tests/testbed tests/test_notebooks.py -k 'testbed or 8-live'

build/kubernetes:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge \
		kubernetes-server=1.34.3 etcd openssl

lint: .venv/developed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/developed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: develop
	$(BIN)/python benchmarks/suite.py

# A kernel that started Ray needs more than Jupyter's 5 s to stop it.
notebooks: develop build/kubernetes
	$(INSTALL) '.[training]' --quiet
	CONFLICT_SCHED_PROGRESS=0 $(BIN)/jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False --KernelManager.shutdown_wait_time=60 \
		notebooks/*.ipynb

lab: develop
	$(BIN)/jupyter lab notebooks

# Asks the package index whether every pin has a wheel for the oldest and the newest Python.
pins: install
	for version in 3.11.0 3.14; do \
		$(BIN)/pip install --disable-pip-version-check --quiet --dry-run --no-deps --only-binary :all: \
			--python-version $$version --target build/pins --requirement tested-versions.txt || exit; \
	done

# Tests the oldest version that setup.cfg admits of each library. They have wheels for Python 3.11,
# but not for every later one. TESTS narrows the run, as in `make minimums TESTS=tests/scenario`.
minimums: build/minimums/installed
	$(OFFLINE) build/minimums/bin/pytest --no-servers $(TESTS)

# Exact versions, so that a minimum that was never released or that another library rules out fails.
build/minimums.txt: setup.cfg
	mkdir -p build
	sed -nE 's/^ +([A-Za-z0-9_.-]+)(\[.*\])?[>~]=([0-9.]+).*/\1==\3/p' setup.cfg > $@

# uv finds test tools that suit these versions in seconds, where pip downloads one after another.
build/minimums/installed: build/minimums.txt
	$(PYTHON) -m venv --clear build/minimums
	build/minimums/bin/pip install --disable-pip-version-check --quiet uv
	build/minimums/bin/uv pip install --quiet --python build/minimums --constraint $< \
		--editable '.[aws,dev,learning,predictor,protobuf]'
	@touch $@

.venv/installed: setup.cfg tested-versions.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Python 3.11 to 3.14 is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) . --quiet
	@touch $@

.venv/compiled: .venv/installed
	$(BIN)/conflict-sched compile
	@touch $@

.venv/developed: .venv/installed
	$(INSTALL) '.[aws,dev,docs,kubernetes,learning,notebooks,predictor,protobuf]' --quiet
	@touch $@
