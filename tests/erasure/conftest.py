import sqlite3
from types import SimpleNamespace

import pytest

import rescind
from rescind_streams.embedded import Folder
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(params=["ON", "OFF"], ids=lambda default: f"secure_delete_{default.lower()}")
def sqlite_default(request, monkeypatch):
    """Builds of SQLite differ in whether they zero what they free unless told to."""
    connect = sqlite3.connect

    def with_default(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute(f"PRAGMA secure_delete = {request.param}")
        return connection

    monkeypatch.setattr(sqlite3, "connect", with_default)


@pytest.fixture
def clock():
    return SimpleNamespace(seconds=1_800_000_000.0)


@pytest.fixture
def reopen(tmp_path, clock):
    """Each call opens the same folder again, as another process would, and leaves it open."""
    folders = []

    def opened(**options):
        folders.append(folder := Folder(tmp_path, lambda: round(clock.seconds * 1e6), **options))
        return rescind.Ledger(folder).space("s"), folder.service("s").engine

    yield opened
    for folder in folders:
        folder.close()
