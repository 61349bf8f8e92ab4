PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
SLOW := cluster or model or slow

export HF_HUB_DISABLE_TELEMETRY := 1
export DO_NOT_TRACK := 1

.PHONY: bench images living chaos verify schemas cluster demo test test-slow lint lock install

demo: $(VENV)/.replay
	@$(BIN)/rescind demo

cluster: $(VENV)/.cluster
	@$(BIN)/rescind cluster local $(ARGS)

# Each file stays whole in one worker, and one worker has the cluster. `WORKERS=0` starts none.
WORKERS ?= 2
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup

test: install
	$(PYTEST) -m "not ($(SLOW))" $(ARGS)

# The cluster, models, the browser and planted faults. `.ci/run` installs the programs they need.
test-slow: install
	$(PYTEST) -m "$(SLOW)" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Pins what pyproject.toml newly asks for, on every platform. `ARGS=--upgrade` moves the other pins.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --output-file constraints.txt $(ARGS)

schemas: $(VENV)/.cluster
	$(BIN)/python -m rescind_services.gateway.openapi.files .

# Allow half an hour of one core, and 6 GB. `make test` runs the same search with smaller bounds.
verify: $(VENV)/.base
	$(BIN)/python -m tests.verification.bounded $(ARGS)

# About half an hour, and 4 GB. It needs Java and Maven, and root and nftables unless ARGS=--no-cuts.
chaos: $(VENV)/.cluster
	$(BIN)/python -m benchmarks.chaos $(ARGS)

# As root, with buildah and 30 GB of disk. It builds both images, and runs each workload from them.
images: export BUILDAH_ISOLATION ?= chroot
images: install
	buildah build --file deploy/docker/service.Dockerfile --tag rescind:0.1.0 .
	buildah build --file deploy/docker/worker.Dockerfile --tag rescind-worker:0.1.0 .
	$(BIN)/pytest tests/deploy/from_images.py $(ARGS)

# The peers get an environment of their own, from a Python whose sqlite3 can load extensions.
BENCH_PYTHON ?= $(firstword $(wildcard /usr/bin/python3) $(PYTHON))
bench: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BENCH_PYTHON) $(VENV)/bench
	$(BIN)/uv pip install --quiet --python $(VENV)/bench --editable '.[cluster,semantic,langchain,mcp]' \
		--requirements benchmarks/speed/requirements.txt
	OMP_NUM_THREADS=1 $(VENV)/bench/bin/python -m benchmarks.speed $(ARGS)

# About half an hour of one core. It reads ../shared/data.
living: install
	$(BIN)/python -m benchmarks.living $(ARGS)

install: $(VENV)/.all

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt uv

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.cluster: $(VENV)/.base
	$(INSTALL) --editable '.[cluster]'
	@touch $@

# The demo runs without the model, so a failure to fetch PyTorch does not stop it.
$(VENV)/.replay: $(VENV)/.base
	@echo "Installing PyTorch for the model: about 6 GB on Linux, once."
	-$(INSTALL) --editable '.[replay]' && touch $@

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing every extra. PyTorch is about 6 GB on Linux."
	$(INSTALL) --editable '.[all,dev]'
	@touch $@ $(VENV)/.base $(VENV)/.cluster $(VENV)/.replay
