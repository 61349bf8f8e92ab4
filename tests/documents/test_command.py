"""`rescind sync`."""

import json
import os
import unicodedata

import pytest
from click.testing import CliRunner

from rescind_services.cli import main


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "helpdesk"
    (root / "shop" / ".git").mkdir(parents=True)
    (root / "shop" / ".git" / "notes.md").write_text("Hidden.")
    (root / "shop" / "café.md").write_text("# Café\n\nOpen daily.\n")
    (root / "hours.txt").write_text("We open at nine.\n")
    (root / "fees.HTML").write_text("<p>A return costs 5 €.")
    (root / "logo.png").write_bytes(b"\x89PNG\0")
    return root


@pytest.fixture
def sync(address, folder):
    def run(*options, code=0):
        arguments = ["sync", str(folder), "--ledger", address["where"], *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in options else result.output

    return run


def texts(ledger):
    return {record.id: record.text for record in ledger.space().agent("bot").records()}


def test_a_folder_is_synced_under_its_name(sync, ledger):
    assert "Added 3 documents" in sync("--dry-run") and texts(ledger) == {}
    assert sync("--json")["added"] == ["fees.HTML", "hours.txt", "shop/café.md"]
    assert len(list(ledger.space().documents("helpdesk"))) == 3
    assert "Nothing has changed in 3 files" in sync()


def test_files_saved_on_another_system_change_nothing(sync, folder, ledger):
    sync()
    before = texts(ledger)
    (folder / "shop" / "café.md").unlink()
    decomposed = folder / "shop" / unicodedata.normalize("NFD", "café.md")
    decomposed.write_bytes("# Café\r\n\r\nOpen daily.".encode("utf-16"))
    (folder / "hours.txt").write_bytes("We open at nine.\r\n".encode("utf-8-sig"))
    assert "Nothing has changed" in sync() and texts(ledger) == before


def test_what_cannot_be_read_is_named_and_its_passages_stay(sync, folder, ledger, monkeypatch):
    sync()
    before, scandir = texts(ledger), os.scandir
    (folder / "fees.HTML").write_bytes("<p>A return costs 6 €.".encode("cp1252"))
    (folder / "hours.txt").unlink()
    (folder / "hours.txt").symlink_to("unmounted")

    def locked(path):  # Permissions do not bind root, as whom tests may run.
        if str(path).endswith("shop"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    assert sync("--json", code=1)["unreadable"].keys() == {"fees.HTML", "hours.txt", "shop/"}
    assert texts(ledger) == before


def test_an_empty_folder_is_refused_unless_forced(sync, folder, ledger):
    sync()
    folder.rename(folder.with_name("elsewhere"))
    folder.mkdir()
    sync(code=2)
    assert len(texts(ledger)) == 3
    assert "Removed 3 documents" in sync("--force") and texts(ledger) == {}
