"""What the console asks of the ledger, without a browser."""

import pytest

import rescind
from rescind_schema.api import commands, queries
from rescind_streams.queries import memory
from tests.console.desk import furnish


@pytest.fixture
def space(ledger):
    return ledger.space("support")


@pytest.fixture
def send(space):
    return space._channel.send


def versions(send, *things):
    return {card.id: card.version for card in send(queries.Describe, ids=[t.id for t in things])}


def test_pending_pages_add_up_to_the_whole_and_are_counted(space, send):
    desk = furnish(space)
    space.agent("billing").act("email", basis=[desk.owed])
    paused = space.agent("billing").remember("Paused")
    space.suspend(paused)
    space.revoke(desk.seen)
    whole = space.pending()
    assert (whole.counts, whole.cursor, whole.suspended) == ({}, None, [])

    pages = [send(queries.GetPending, limit=2)]
    while pages[-1].cursor is not None:
        pages.append(send(queries.GetPending, limit=2, after=pages[-1].cursor))
    assert len(pages) == 4
    for heading, count in pages[-1].counts.items():
        listed = [each for page in pages for each in getattr(page, heading)]
        assert listed == getattr(whole, heading)
        assert count == (1 if heading == "suspended" else len(listed))

    assert send(queries.GetPending, only="suspended").suspended == [space.get(paused)]
    found = send(queries.GetPending, limit=9, containing="PROMISED", written_by="support")
    assert [r.id for r in found.quarantined] == [desk.note.id] and sum(found.counts.values()) == 1
    space.resume(paused)
    assert send(queries.GetPending, limit=0).counts["suspended"] == 0


def test_records_are_found_by_exact_words_newest_first(space, send, monkeypatch):
    desk = furnish(space)
    tea = space.agent("crm").remember("Likes tea", owner="ana")

    def texts(**filters):
        return [space.get(id).text for id in send(queries.FindRecords, **filters).items]

    assert texts(containing="order twice") == ["Order 17 was charged twice"]
    assert texts(containing='"twice order"') == []
    assert texts(containing="held") == [desk.hold.text]
    assert texts(containing=desk.note.id) == texts(containing="chat-42", kind="belief")
    assert texts(containing=desk.note.id, kind="turn") == []
    assert texts(owner="ana") == texts(containing=tea.id, owner="ana") == ["Likes tea"]
    assert texts(containing=tea.id, owner="bo") == []

    everything = send(queries.FindRecords).items
    assert everything == [record.id for record in space.records()][::-1]
    monkeypatch.setattr(memory, "SEARCHED_ROWS", 3)
    assert list(space._channel.pages(queries.FindRecords)) == everything
    with pytest.raises(rescind.Forbidden):
        space.agent("crm")._channel.send(queries.FindRecords)


def test_sessions_page_newest_first_under_filters(space):
    for number in range(5):
        space.agent(f"agent-{number % 2}").session(f"chat-{number}", owner=f"user-{number // 2}")

    def names(**filters):
        found = space._channel.pages(queries.ListSessions, newest_first=True, limit=2, **filters)
        return "".join(session.name[-1] for session in found)

    assert (names(), names(written_by="agent-0"), names(owner="user-1")) == ("43210", "420", "32")
    assert (names(containing="CHAT-3"), names(tainted=True)) == ("3", "")


def test_a_second_revocation_outdates_a_version_though_the_state_is_the_same(space, send):
    agent = space.agent("a")
    first, second = agent.observe("One"), agent.observe("Two")
    summary = agent.remember("One and two", kind="summary", parents=[first, second])
    space.revoke(first)
    seen = versions(send, summary)
    space.revoke(second)
    with pytest.raises(rescind.Invalid, match="has changed since you saw it"):
        send(commands.Confirm, record=summary.id, expect="quarantined", unchanged=seen)
    assert agent.recall("One and two") == []

    decision = {"record": summary.id, "unchanged": versions(send, summary), "key": "k"}
    assert send(commands.Confirm, **decision) == send(commands.Confirm, **decision)


def test_a_new_rival_outdates_a_version_and_new_descendants_do_not(space, send):
    agent, slot = space.agent("a"), {"subject": "plan", "attribute": "price"}
    old = agent.remember("It is 1", value=1, **slot)
    agent.remember("It is 2", value=2, **slot)
    seen = versions(send, old)
    latest = agent.remember("It is 3", value=3, **slot)
    with pytest.raises(rescind.Invalid, match="has changed"):
        send(commands.Confirm, record=old.id, unchanged=seen)

    seen = versions(send, latest)
    agent.remember("So a year is 36", parents=[latest])
    assert len(send(commands.Revoke, records=[latest.id], unchanged=seen).revoked) == 2


def test_only_the_operator_signs_a_settlement(space, send):
    agent = space.agent("a")
    space.tool("hold", effect="reversible")
    action = {"action": agent.act("hold").id, "outcome": "failed", "by": "dana"}
    with pytest.raises(rescind.Forbidden):
        agent._channel.send(commands.Settle, **action)
    send(commands.Settle, **action, note="The bank has no trace")
    (note,) = space.explain(action["action"]).notes
    assert (note.text, note.by) == ("The bank has no trace", "dana")
