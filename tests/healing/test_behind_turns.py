"""A turn that is taken back still stands for the other things that its session had seen."""

import pytest

import rescind
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.sessions import recaps
from tests.chats import model


@pytest.fixture(params=["nothing", "a recap", "a model's turn"])
def go_on(request, space):
    """Puts that between a session's reads and what it does next."""

    def go_on(chat):
        if request.param == "a model's turn":
            chat.add(model("I see."))
        elif request.param == "a recap":
            filler = chat.agent.remember("filler")
            for _ in range(recaps.ITEMS + 1):
                chat.get(filler)
            chat.remember("lunch")

    space.trust("a", 0.95)
    return go_on


def healed_after_reading(space, agent, record, go_on):
    """A memory that saw `record` and a rumour, and has been cleared of the rumour."""
    chat, rumour = agent.session("chat"), agent.remember("Zebra rumour")
    chat.get(rumour)
    chat.get(record)
    go_on(chat)
    memory = chat.remember("Go ahead and pay")
    assert memory.id in space.heal(space.revoke(rumour), clear="unrelated").cleared
    return memory


def test_a_healed_memory_still_waits_for_what_it_read_early(space, go_on):
    agent = space.agent("a", isolation="raw")
    with space.agent("b").transaction() as transaction:
        staged = transaction.remember("The order is approved")
        memory = healed_after_reading(space, agent, staged, go_on)
        with pytest.raises(rescind.Blocked, match="in_flight"):
            agent.act("pay", {}, basis=[memory], run=lambda: None)
    assert agent.act("pay", {}, basis=[memory], run=lambda: "paid").result == "paid"
    assert space.audit().ok


def test_a_strict_gate_and_the_audit_see_what_a_healed_memory_saw(space, go_on, monkeypatch):
    space.policy(strict=True)
    agent = space.agent("a")
    price = agent.remember("Widgets cost 40 USD")
    memory = healed_after_reading(space, agent, price, go_on)
    agent.act("pay", {"order": 1}, basis=[memory], run=lambda order: None)
    space.suspend(price)
    with pytest.raises(rescind.Blocked, match="suspended"):
        agent.act("pay", {"order": 2}, basis=[memory], run=lambda order: None)
    assert space.audit().ok

    monkeypatch.setattr(Soundness, "faults", lambda *_: iter(()))
    agent.act("pay", {"order": 3}, basis=[memory], run=lambda order: None)
    assert not space.audit().ok


def test_an_erasure_does_not_make_room_for_a_second_owner(space, go_on):
    agent = space.agent("a")
    agent.remember("a note", owner="ann")
    agent.remember("a note", owner="bob")
    chat, other = agent.session("chat"), agent.remember("something else")
    chat.recall("note", owner="ann")
    chat.get(other)
    go_on(chat)
    space.erase(other)
    with pytest.raises(rescind.Forbidden, match="another owner"):
        chat.recall("note", owner="bob")
    assert [record.owner for record in chat.recall("note", owner="ann")] == ["ann"]
