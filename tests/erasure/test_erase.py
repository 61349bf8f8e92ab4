"""What an erasure chooses, spares and reports, in a folder and through a gateway."""

import time

import pytest

import rescind
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_streams.dispatch.decide import decide
from rescind_streams.rules.repair import selection
from tests.chats import asks, call, model, result, user
from tests.erasure.residue import in_replies


@pytest.fixture(params=["folder", "gateway"])
def address(request, tmp_path):
    if request.param == "folder":
        return {"where": str(tmp_path / "ledger")}
    return request.getfixturevalue("gateway_address")


def test_an_owner_goes_with_sessions_grants_and_notes_and_no_other_does(space):
    agent = space.agent("clerk")
    for owner in ("ingeborg", "inge"):
        chat = agent.session(f"with {owner}.", owner=owner, context={"town": f"{owner}ville"})
        chat.add(user("hello"))
        space.confirm(chat.remember("likes tea"), note=f"{owner} said so")
        space.grant("mail", by="dana", owner=owner, arguments={"to": owner})

    receipt = space.erase(owner="ingeborg")

    assert (len(receipt.erased), len(receipt.also_erased), receipt.kept) == (2, 3, [])
    assert not in_replies(space, "ingeborg")
    assert not space.pending()
    held = space.holdings("inge")
    assert [len(held.records), len(held.sessions), len(held.grants), len(held.notes)] == [
        2,
        1,
        1,
        1,
    ]
    assert space.holdings("ingeborg") == type(held)()
    assert agent.session("with ingeborg.").messages() == []
    assert space.audit().ok


def test_filters_must_all_match_and_named_records_are_added(space):
    agent = space.agent("clerk")
    both = agent.remember("a", owner="x", subject="order/1")
    named = agent.remember("b", owner="x", subject="order/2")
    agent.remember("c", owner="y", subject="order/1")
    assert space.erase(named, owner="x", subject="order/1").erased == [both.id, named.id]


@pytest.mark.parametrize(
    "message",
    [
        user("It was ZOË's idea"),
        user("It was Zoe\u0308's idea"),
        user([{"type": "text", "text": "Zoë"}]),
        asks(call("mail", to="Zoë")),
        result('{"name": "Zo\\u00eb \\ud83d"}'),
        {**user("hello"), "name": "Zoë"},
    ],
    ids=["case", "decomposed", "part", "escaped argument", "escaped result", "unknown field"],
)
def test_text_is_found_however_a_message_spells_it(space, message):
    chat = space.agent("clerk").session("chat")
    chat.add(user("Zoo"))
    turn = chat.add(message)
    assert space.erase(containing="zoë").erased == [turn.id]


def test_a_dry_run_changes_nothing_and_foretells_the_receipt(space):
    agent = space.agent("clerk")
    secret = space.confirm(agent.remember("secret"))
    sent = agent.act("send", {"text": "secret"}, basis=[secret], run=lambda text: "sent")
    head = space.audit().head
    plan = space.erase(secret, dry_run=True)
    assert space.audit().head == head
    receipt = space.erase(secret)
    assert plan.erased == receipt.erased == [secret.id, sent.id]
    assert plan.repair.irreversible == receipt.repair.irreversible == [sent.id]
    assert receipt.remains
    assert space.erase(secret).erased == []


def test_what_is_kept_has_its_content_and_is_served_only_once_confirmed(space):
    agent = space.agent("clerk")
    secret = agent.remember("secret")
    total = agent.remember("sales were up", kind="summary", parents=[secret])
    below = agent.remember("so hire", parents=[total])

    receipt = space.erase(secret, keep=[total])

    assert (receipt.erased, receipt.kept) == ([secret.id, below.id], [total.id])
    assert agent.recall("sales") == []
    copy = space.confirm(total)
    assert [record.id for record in agent.recall("sales")] == [copy.id]
    assert space.audit().ok
    assert space.erase(secret).erased == [total.id, copy.id]


def test_nothing_is_restored_and_nothing_derived_later_is_stored(space):
    agent = space.agent("clerk")
    slot = {"subject": "ann", "attribute": "city"}
    agent.remember("Oslo", **slot)
    moved = agent.remember("Tromsø", **slot)
    chat = agent.session("chat")
    chat.get(moved)
    space.erase(moved)
    assert agent.belief("ann", "city") is None
    with pytest.raises(rescind.Error):
        chat.remember("Ann is in Tromsø")
    with pytest.raises(rescind.Rejected):
        agent.remember("Tromsø is cold", parents=[moved])
    assert not in_replies(space, "Troms")


def test_rebuilding_first_keeps_the_session(space):
    agent = space.agent("clerk")
    chat = agent.session("chat")
    told = chat.add(user("My PIN is 4417"))
    chat.add_many([model("Noted, 4417"), user("Thanks"), model("4417 is safe")])
    space.revoke(told)
    chat.rebuild(lambda messages: model("Welcome"))
    space.erase(told)
    assert chat.messages() == [user("Thanks"), model("Welcome")]
    assert not in_replies(space, "PIN is 4417")
    before = space.session("chat").turns(before_rebuild=True)
    assert [turn.erased for turn in before] == [True, True, False, True]
    assert space.audit().ok


@pytest.mark.parametrize("what", [{}, {"owner": ""}, {"containing": ""}, {"records": []}])
def test_an_erasure_must_say_what(space, what):
    space.agent("clerk").remember("stays")
    with pytest.raises(rescind.Invalid):
        space.erase(**what)


def begin_erasing(engine, monkeypatch, **what):
    """Only its first step, as if its caller were slow."""
    monkeypatch.setattr(limits, "STEP_EDGES", 2)
    engine.write(lambda draft: decide(draft, commands.Erase(**what)))


def test_a_record_cannot_be_copied_out_of_an_erasure_under_way(reopen, monkeypatch):
    space, engine = reopen()
    secret = space.agent("clerk").remember("secret")
    begin_erasing(engine, monkeypatch, records=(secret.id,))
    with pytest.raises(rescind.Invalid, match="under way"):
        engine.write(lambda draft: decide(draft, commands.Confirm(record=secret.id)))


def test_a_session_takes_no_turn_once_its_erasure_has_begun(reopen, monkeypatch):
    space, engine = reopen()
    chat = space.agent("clerk").session("chat", owner="ann")
    chat.add_many([user("hello")] * 20)
    begin_erasing(engine, monkeypatch, owner="ann")
    with pytest.raises(rescind.NotFound):
        chat.add(user("one more thing"))


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_search_for_text_lets_writers_in_and_finds_what_they_write(space, monkeypatch, dry_run):
    agent, late = space.agent("a"), []
    early = agent.remember_many({"text": f"Note {n}: call 555-{n % 7}"} for n in range(30))
    monkeypatch.setattr("rescind_streams.state.sieve._ROWS_A_STEP", 10)
    monkeypatch.setattr(time, "sleep", lambda _: late.append(agent.remember("Or 555-3")))
    looked, matches = [], selection._matches
    monkeypatch.setattr(
        selection, "_matches", lambda *given: looked.append(given[0]) or matches(*given)
    )
    receipt = space.erase(containing="555-3", dry_run=dry_run)
    assert set(receipt.erased) == {record.id for record in (*early[3::7], *late)}
    assert len(late) >= 3 and max(map(looked.count, looked)) <= 10
