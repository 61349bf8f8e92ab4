import json
import stat

import pytest
from click.testing import CliRunner

from rescind_services.cli import erase, main
from tests.chats import asks, call, model, user
from tests.erasure.residue import in_replies


@pytest.fixture
def secret(space):
    return space.agent("clerk").remember("PIN \x1b[2J4417", owner="ann")


def test_erase_does_nothing_unless_it_can_ask_or_is_told(cli, space, secret):
    assert "--yes" in cli("erase", secret.id, code=2)
    shown = cli("erase", "--owner", "ann", "--dry-run")
    assert secret.id in shown
    assert "\x1b" not in shown
    assert not space.get(secret).erased
    assert cli("erase", "--containing", "4417", "--yes", "--json")["erased"] == [secret.id]
    assert "Nothing to erase" in cli("erase", "--owner", "ann")
    assert "say what to erase" in cli("erase", "--yes", code=2)


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("n", 1), ("", 1)])
def test_erase_asks_at_a_terminal(address, space, secret, monkeypatch, answer, code):
    monkeypatch.setattr(erase, "_is_interactive", lambda: True)
    where = ["--ledger", address["where"], "--space", space.name]
    done = CliRunner().invoke(main, ["erase", secret.id, *where], input=f"{answer}\n")
    assert (done.exit_code, space.get(secret).erased) == (code, not code)


@pytest.fixture
def chat(space):
    space.tool("weather", effect="read")
    chat = space.agent("clerk").session("chat")
    chat.add_many([user("Hello"), model("Hi"), user("My PIN is 4417"), model("4417, noted")])
    chat.add_many([user("Will it rain?"), asks(asked := call("weather"))])
    chat.call(asked, run=lambda: "dry")
    chat.add(model("No rain for 4417"))
    return chat


@pytest.mark.model
def test_erase_with_rebuild_leaves_a_clean_session(cli, space, chat, tmp_path):
    folder = pytest.importorskip("tests.replay.tiny").save("llama", tmp_path / "model")
    cli("erase", "--containing", "PIN is 4417", "--rebuild", "--model", folder, "--yes")
    said = chat.messages()
    assert said[:3] == [user("Hello"), model("Hi"), user("Will it rain?")]
    assert said[3]["role"] == "assistant"
    assert not any("4417" in record.text for record in space.records())
    assert space.audit().ok


@pytest.mark.model
def test_a_model_that_cannot_be_loaded_changes_nothing(cli, space, chat, tmp_path):
    cli("erase", "--containing", "4417", "--rebuild", "--model", tmp_path, "--yes", code=2)
    assert not chat.tainted


def test_export_answers_a_request_for_access(cli, space, secret, tmp_path):
    agent = space.agent("clerk")
    agent.remember("another's", owner="bob")
    agent.session("chat", owner="ann").add(user("hello"))
    space.revoke(secret, note="mistyped", by="dana")
    file = tmp_path / "ann.json"

    cli("export", file, "--owner", "ann")

    held = json.loads(file.read_text())
    assert [(r["text"], r["state"]) for r in held["records"]] == [
        (secret.text, "revoked"),
        ("hello", "raw"),
    ]
    assert (held["sessions"][0]["name"], held["notes"][0]["text"]) == ("chat", "mistyped")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "exists" in cli("export", file, "--owner", "ann", code=2)
    assert "cannot be written" in cli("export", tmp_path / "no" / "x", "--owner", "ann", code=2)
    space.erase(owner="ann")
    assert cli("export", tmp_path / "after.json", "--owner", "ann", "--json")["records"] == 0
    assert not in_replies(space, "mistyped")
