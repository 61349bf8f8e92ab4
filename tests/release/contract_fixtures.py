"""A pytest plugin that gives the release's contract suite a folder, through public names alone."""

import pytest

import rescind


@pytest.fixture
def address(tmp_path):
    return {"where": str(tmp_path / "ledger")}


@pytest.fixture
def ledger(address):
    with rescind.open(**address) as opened:
        yield opened


@pytest.fixture
def space(ledger):
    return ledger.space("test")
