import json
import re
import socket

import pytest
from click.testing import CliRunner

from rescind_services.cli import COMMANDS, main
from tests.chats import user

HOSTILE = "tea [bold]x[/] \x1b]0;title\x07 \x1b[2J \u202e :smile:"


@pytest.fixture
def story(space):
    space.trust("clerk", 0.95)
    agent = space.agent("clerk")
    seen = agent.observe("Order 17 was charged twice")
    summary = agent.remember("Refund due", kind="summary", parents=[seen])
    return seen, summary, agent.act("refund", {"order": 17}, basis=[summary], run=lambda order: 1)


def test_from_search_to_nothing_pending(cli, space, story):
    seen, summary, refund = story
    assert seen.id in cli("search", "charged", "twice")
    assert refund.id in cli("revoke", seen.id, "--dry-run")
    assert "Nothing is pending" in cli("pending", "--check")

    assert cli("revoke", seen.id, "--note", "a test", "--json")["quarantined"] == [summary.id]
    assert cli("search", "charged", "--json") == []
    assert seen.id in cli("search", "charged", "--all")
    assert "revoked" in cli("show", seen.id)
    assert summary.id in cli("pending", "--check", code=1)

    assert "as a new record" in cli("confirm", summary.id)
    assert "Acknowledged" in cli("confirm", refund.id)
    assert not any(cli("pending", "--json").values())


def test_lineage_is_a_tree(cli, story):
    seen, summary, refund = story
    lines = cli("lineage", seen.id, "--down").splitlines()[1:]
    assert [line.index(record.id) for line, record in zip(lines, story, strict=True)] == [0, 9, 11]
    assert cli("lineage", summary.id, "--json") == [
        {"parent": seen.id, "child": summary.id, "kind": "parent"},
        {"parent": summary.id, "child": refund.id, "kind": "parent"},
    ]


def test_a_deep_lineage_stays_on_the_screen(cli, space):
    agent = space.agent("clerk")
    first = last = agent.remember("link")
    for _ in range(100):
        last = agent.remember("link", parents=[last])
    assert f"[100] parent {last.id}" in cli("lineage", first.id, "--down")


def test_an_action_in_doubt_is_settled(cli, space, story):
    action = space.agent("clerk").act("mail", basis=[story[1]])
    assert action.id in cli("pending", "--only", "in_doubt")
    assert action.id not in cli("pending", "--only", "approvals")
    settled = cli("settle", action.id, "failed", "--by", "dana", "--note", "no charge", "--json")
    assert settled["outcome"] == "failed"
    assert [(n.by, n.text) for n in space.explain(action).notes] == [("dana", "no charge")]


@pytest.mark.parametrize(("value", "shown"), [(False, "false"), (0, "0"), ([], "[]")])
def test_show_gives_a_value_that_is_false_or_empty(cli, space, value, shown):
    record = space.agent("clerk").remember("No", subject="ann", attribute="consent", value=value)
    assert re.search(rf"value +{re.escape(shown)} *\n", cli("show", record.id))


def test_erase_with_rebuild_does_not_clear_a_session_whose_context_is_elsewhere(cli, space):
    secret = space.agent("clerk").remember("The PIN is 4417")
    thread = space.agent("clerk").session("thread")
    thread.get(secret)
    note = thread.remember("Enter with 4417")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        said = cli("erase", secret.id, "--rebuild", "--endpoint", endpoint, "--yes")
    assert space.get(secret).erased and space.get(note).erased
    assert thread.tainted, said


def test_events_are_json_lines(address, space, story):
    options = ["--ledger", address["where"], "--space", space.name, "--after", "1"]
    printed = CliRunner().invoke(main, ["events", "--json", *options]).stdout.splitlines()
    assert [json.loads(line)["type"] for line in printed] == [e.type for e in space.events(1)]


def test_text_stays_text_in_a_terminal(cli, space):
    turn = space.agent(HOSTILE).session(HOSTILE).add(user(HOSTILE))
    for command in (
        ["search", "tea"],
        ["show", turn.id],
        ["show", HOSTILE],
        ["lineage", turn.id],
        ["revoke", turn.id],
        ["pending"],
        ["events"],
    ):
        printed = cli(*command)
        assert "[bold]x[/]" in printed
        assert not set(printed) & set("\x1b\x07\u202e")


def test_exit_codes_tell_faults_apart(cli, story, tmp_path):
    assert "no record" in cli("revoke", "nothing-1", code=3)
    assert "never matures" in cli("confirm", story[0].id, code=2)
    typo = CliRunner().invoke(main, ["pending", "--ledger", str(tmp_path / "typo")])
    assert (typo.exit_code, (tmp_path / "typo").exists()) == (3, False)
    (tmp_path / "default.rescind").write_bytes(b"junk" * 1000)
    assert (
        CliRunner().invoke(main, ["pending"], env={"RESCIND_LEDGER": str(tmp_path)}).exit_code == 6
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_every_subcommand_has_the_common_options(name):
    command = main.get_command(None, name)
    for each in getattr(command, "commands", {name: command}).values():
        assert {"ledger", "space", "json"} <= {parameter.name for parameter in each.params}
