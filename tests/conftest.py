import os
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis.internal.conjecture import providers

import rescind
from rescind._handles import subscription
from rescind_streams.engine import clock
from rescind_streams.queries import following

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DO_NOT_TRACK", "1")

# Hypothesis also draws the constants of whichever of our modules have been imported so far. That
# depends on what ran earlier in the process, so even a derandomized test would get other examples.
providers.is_local_module_file = lambda path: False

pytest_plugins = ["tests.cluster.fixtures", "tests.gateway.fixtures"]

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """`data("tau-bench/airline.jsonl")` is the path of a public data set, or skips the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the public data set {name} is not in ../shared/data")
        return DATA / name

    return find


@pytest.fixture
def let_pass(monkeypatch):
    """`let_pass(30)` moves on the clocks by which records, leases and claims run out.

    A cluster's processor keeps the real time, so stay within the skew that clocks are allowed.
    """
    ahead = []
    moved = SimpleNamespace(
        time=lambda: time.time() + sum(ahead),
        time_ns=lambda: time.time_ns() + round(sum(ahead) * 1e9),
        monotonic=lambda: time.monotonic() + sum(ahead),
    )
    for module in (clock, following, subscription):
        monkeypatch.setattr(module, "time", moved)
    return ahead.append


@pytest.fixture
def address(tmp_path):
    """The arguments of `rescind.open`. The contract suite gives this one value a back end."""
    return {"where": str(tmp_path / "ledger")}


@pytest.fixture
def ledger(address):
    with rescind.open(**address) as opened:
        yield opened


@pytest.fixture
def space(ledger):
    return ledger.space(f"test-{uuid.uuid4().hex[:12]}")
