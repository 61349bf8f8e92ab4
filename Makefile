PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

export HF_HUB_DISABLE_TELEMETRY := 1
export DO_NOT_TRACK := 1

.PHONY: bench living chaos verify schemas cluster demo test lint install

demo: $(VENV)/.replay
	@$(BIN)/rescind demo

cluster: $(VENV)/.cluster
	@$(BIN)/rescind cluster local $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

schemas: $(VENV)/.cluster
	$(BIN)/python -m rescind_services.gateway.openapi.files .

# Allow half an hour of one core, and 6 GB. `make test` runs the same search with smaller bounds.
verify: $(VENV)/.base
	$(BIN)/python -m tests.verification.bounded $(ARGS)

# About half an hour, and 4 GB. It needs Java and Maven. `make test` runs a short form.
chaos: $(VENV)/.cluster
	$(BIN)/python -m benchmarks.chaos $(ARGS)

# The peers get an environment of their own, from a Python whose sqlite3 can load extensions.
BENCH_PYTHON ?= $(firstword $(wildcard /usr/bin/python3) $(PYTHON))
bench: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BENCH_PYTHON) $(VENV)/bench
	$(BIN)/uv pip install --quiet --python $(VENV)/bench --editable '.[cluster,semantic]' \
		--requirements benchmarks/speed/requirements.txt
	OMP_NUM_THREADS=1 $(VENV)/bench/bin/python -m benchmarks.speed $(ARGS)

# About half an hour of one core. It reads ../shared/data.
living: install
	$(BIN)/python -m benchmarks.living $(ARGS)

install: $(VENV)/.all

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.base: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.cluster: $(VENV)/.base
	$(INSTALL) --editable '.[cluster]'
	@touch $@

# The demo runs without the model, so a failure to fetch PyTorch does not stop it.
$(VENV)/.replay: $(VENV)/.base
	@echo "Installing PyTorch for the model: about 6 GB on Linux, once."
	-$(INSTALL) --editable '.[replay]' && touch $@

$(VENV)/.all: pyproject.toml | $(BIN)/uv
	@echo "Installing every extra. PyTorch is about 6 GB on Linux."
	$(INSTALL) --editable '.[all,dev]'
	@touch $@ $(VENV)/.base $(VENV)/.cluster $(VENV)/.replay
