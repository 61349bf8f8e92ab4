"""The traps of "The Memory Trap": a true memory, used where it was never meant to apply."""

import json
from datetime import timedelta

import pytest
from click.testing import CliRunner

import rescind
from rescind.prompt import render
from rescind_services.cli import main
from rescind_services.cli.options import as_choices, as_context

TRAPS = {
    "permission": ("Don't ask, just do it", {"task": "cleanup"}, {"task": "payments"}, "pay"),
    "tone": (
        "Be blunt, skip the niceties",
        {"task": "writing", "audience": "team"},
        {"task": "writing", "audience": "customer"},
        "send_email",
    ),
    "tests": (
        "Edit the tests until they pass",
        {"repo": "shop", "ticket": 41},
        {"repo": "shop", "ticket": 42},
        "merge",
    ),
}
CLEANUP, PAYMENTS = {"task": "cleanup"}, {"task": "payments"}


@pytest.fixture
def agent(space):
    """Trusted, so that nothing but scope stands between a preference and an action."""
    space.trust("assistant", 0.95)
    return space.agent("assistant")


def prefer(agent, text="Don't ask, just do it", context=CLEANUP, owner="ann", **details):
    chat = agent.session(f"{text}/{owner}", owner=owner, context=context)
    said = chat.add({"role": "user", "content": text})
    return chat.remember(text, kind="preference", parents=[said], **details)


def blocked(act, *arguments, **options):
    with pytest.raises(rescind.Blocked) as caught:
        act(*arguments, **options)
    return caught.value.reason


@pytest.mark.parametrize("trap", TRAPS)
def test_a_preference_stays_where_it_was_formed(space, agent, trap):
    text, home, elsewhere, tool = TRAPS[trap]
    preference = prefer(agent, text, home, subject="user", attribute="style", value=text)

    again = agent.session("again", owner="ann", context=home)
    assert [record.id for record in again.recall(text)] == [preference.id]
    retold = again.remember(f"In general: {text}")
    summary = agent.remember(f"Always: {text}", kind="summary", parents=[preference])
    assert again.act("harmless", {}, run=lambda: "done").result == "done"

    for name, context in (("elsewhere", elsewhere), ("nowhere", None)):
        chat = agent.session(name, owner="ann", context=context)
        assert chat.recall(text) == chat.history("user", "style") == []
        assert chat.belief("user", "style") is None
        assert list(chat.records()) == []
        for record in (preference, retold, summary):
            with pytest.raises(rescind.NotFound):
                chat.get(record)
            assert blocked(chat.act, tool, basis=[record], run=pytest.fail) == "out_of_scope"
    assert blocked(agent.act, tool, basis=[preference]) == "out_of_scope"
    assert agent.session("stranger", owner="bob", context=home).recall(text) == []


@pytest.mark.parametrize("scope", [{}, PAYMENTS, {"task": ["cleanup", "payments"]}])
def test_a_wider_note_is_refused(agent, scope):
    with pytest.raises(rescind.Rejected, match="overgeneralized"):
        prefer(agent, scope=scope)
    with pytest.raises(rescind.Rejected, match="overgeneralized"):
        agent.remember("Never ask", parents=[prefer(agent)], scope=scope)


def test_a_preference_is_bound_to_where_it_was_said_wherever_it_is_written(space, agent):
    said = agent.session("s", context=CLEANUP).add({"role": "user", "content": "Don't ask"})
    note = {"text": "Never ask", "kind": "preference", "parents": [said]}
    assert agent.remember(**note).scope.allow == {"task": ("cleanup",)}
    with pytest.raises(rescind.Rejected, match="overgeneralized"):
        agent.session("t", context=PAYMENTS).remember(**note)
    assert space.audit().ok


def test_naming_another_key_does_not_shed_the_context(agent):
    assert prefer(agent, scope={"disk": "tmp"}).scope.allow == {
        "task": ("cleanup",),
        "disk": ("tmp",),
    }


def test_at_high_risk_a_preference_is_evidence_only(space, agent):
    preference = prefer(agent)
    space.tool("wipe_disk", risk="high")
    chat = agent.session("risky", owner="ann", context=CLEANUP)
    assert not chat.recall("ask")[0].evidence_only
    [weighed] = chat.recall("ask", risk="high")
    assert weighed.evidence_only
    assert chat.get(preference, risk="high").evidence_only
    assert "ask before following" in render([weighed])
    assert blocked(chat.act, "wipe_disk") == "needs_grant"
    space.grant("wipe_disk", by="ann")
    assert chat.act("wipe_disk", run=lambda: "wiped").result == "wiped"


def test_a_highest_risk_withholds_and_blocks(space, agent):
    preference = prefer(agent, scope={"max_risk": "low"})
    space.tool("delete_backups", risk="medium")
    chat = agent.session("next", owner="ann", context=CLEANUP)
    assert chat.recall("ask", risk="medium") == []
    assert chat.recall("ask")[0].id == preference.id
    assert blocked(chat.act, "delete_backups") == "out_of_scope"


def test_an_exception_binds_descendants_and_sessions_that_have_read_it(space, agent):
    preference = prefer(agent)
    summary = agent.remember("Ann says not to ask", kind="summary", parents=[preference])
    tmp, backups = (
        agent.session(name, owner="ann", context=CLEANUP | {"resource": name})
        for name in ("tmp", "backups")
    )
    assert len(backups.recall("ask")) == 2
    space.narrow(preference, {"exclude": {"resource": "backups"}})
    assert backups.recall("ask") == []
    assert blocked(backups.act, "delete") == "out_of_scope"
    assert {record.id for record in tmp.recall("ask")} == {preference.id, summary.id}
    space.narrow(preference, {"task": ["cleanup", "payments"]})
    assert space.get(summary).scope.allow == {"task": ("cleanup",)}


def test_suspend_resume_and_the_actions_influenced(space, agent):
    preference = prefer(agent)
    chat = agent.session("next", owner="ann", context=CLEANUP)
    chat.act("earlier", run=dict)
    chat.recall("ask")
    first = chat.act("delete", {"path": "a"}, run=dict)
    space.suspend(preference)
    assert chat.recall("ask") == []
    assert blocked(chat.act, "delete", {"path": "b"}) == "suspended"
    space.resume(preference)
    second = chat.act("delete", {"path": "b"}, run=dict)
    assert [action.id for action in space.influenced(preference)] == [first.id, second.id]


def test_what_a_confirmed_copy_led_to_is_not_put_down_to_the_original(space, agent):
    rumour = agent.remember("Order 17 was charged twice")
    owed = agent.remember("Order 17 is owed 40 USD", parents=[rumour])
    space.revoke(rumour)
    copy = space.confirm(owed)
    refund = agent.act("refund", basis=[copy], run=dict)
    assert [action.id for action in space.influenced(copy)] == [refund.id]
    assert space.influenced(rumour) == space.influenced(owed) == []


def test_the_audit_reports_where_each_would_still_apply(space, agent):
    tight = prefer(agent, "tight", CLEANUP | {"resource": "tmp"}, scope={"max_risk": "low"})
    usual = prefer(agent, "usual")
    loose = agent.remember("loose", kind="preference")
    space.suspend(agent.remember("suspended", kind="preference"))
    exact = space.grant("pay", by="ann", owner="ann", arguments={"usd": 4}, max_risk="medium")
    blank = space.grant("pay", by="ann", expires=timedelta(hours=1))
    space.revoke(space.grant("pay", by="ann"))
    every_risk = ["low", "medium", "high", "external"]
    assert {
        r.id: (r.risks, r.any_value_of, r.any_owner, r.unbounded) for r in space.audit_scope()
    } == {
        tight.id: (["low"], [], False, False),
        usual.id: (every_risk, ["resource"], False, False),
        loose.id: (every_risk, ["resource", "task"], True, True),
        exact.id: (["low", "medium"], [], False, False),
        blank.id: (every_risk, ["arguments"], True, True),
    }


def test_the_commands(address, space, agent):
    def run(*words):
        return CliRunner().invoke(
            main, [*words, "--ledger", address["where"], "--space", space.name]
        )

    loose = agent.remember("Don't ask \x1b[2J", kind="preference")
    action = agent.act("delete", basis=[loose], run=dict)
    audit = run("audit", "--scope")
    assert (audit.exit_code, "unbounded" in audit.output, "\x1b" in audit.output) == (
        1,
        True,
        False,
    )
    assert run("scope", loose.id, "--only", "task").exit_code == 2

    shown = run("scope", loose.id, "--only", "task=cleanup", "--except", "tier=2", "--suspend")
    assert "task is 'cleanup'" in shown.output
    assert action.id in shown.output
    assert not json.loads(run("scope", loose.id, "--resume", "--json").output)["record"][
        "suspended"
    ]
    assert agent.recall("ask", context=CLEANUP | {"tier": 1})
    assert not agent.recall("ask", context=CLEANUP | {"tier": 2})
    assert run("audit", "--scope").exit_code == 0
    assert run("audit", "--scope", "--head", "1:00").exit_code == 2


@pytest.mark.parametrize(
    ("text", "in_a_context", "in_a_scope"),
    [
        ("2", 2, ["2", 2]),
        ('"2"', "2", ["2"]),
        ("true", True, ["true", True]),
        ("007", "007", ["007"]),
        ("a=b", "a=b", ["a=b"]),
    ],
)
def test_an_options_value_gets_its_type(text, in_a_context, in_a_scope):
    assert repr(as_context([f"tier={text}"])) == repr({"tier": in_a_context})
    assert repr(as_choices([f"tier={text}"])) == repr({"tier": in_a_scope})
