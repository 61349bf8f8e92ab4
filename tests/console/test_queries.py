"""What the console asks of the ledger, without a browser."""

import time

import pytest

import rescind
from rescind_schema.api import commands, queries
from rescind_streams.queries import memory, readings
from tests.chats import user
from tests.console.desk import furnish, quote_a_price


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


def test_records_are_found_by_their_words_newest_first(space, send, monkeypatch):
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


@pytest.mark.parametrize(
    ("words", "found", "missed"),
    [
        ('"order 17"', ["Order 17.", "ORDER\n17, late"], ["Order 170", "Reorder 17", "Order 17.5"]),
        ("“order 17”", ["Order 17"], ["17 in this order"]),
        ("17", ["#17", "order/17", "(17)"], ["1117", "3.17", "17,000", "2027-01-17", "c_17"]),
        ("17.50", ["Costs 17.50."], ["Costs 117.50", "Costs 17.505"]),
        ("cat", ["The cat's bowl"], ["category", "bobcat"]),
        ("STRASSE", ["Straße 5"], ["Hauptstraße 5"]),
        ("cafe\u0301", ["Café"], ["Cafés", "Cafe"]),
        ("ana@x.org", ["Write to ana@x.org."], ["Write to diana@x.org"]),
        ("退款", ["已经退款了"], ["退了款"]),
        ("राम", ["राम आया"], ["रामायण"]),
    ],
)
def test_only_whole_words_match(space, send, words, found, missed):
    space.agent("a").remember_many({"text": text} for text in (*found, *missed))
    ids = send(queries.FindRecords, containing=words).items
    assert [space.get(id).text for id in reversed(ids)] == found


def test_words_are_found_inside_json_and_not_in_part_of_a_sessions_name(space, send):
    chat = space.agent("a").session("chat-17")
    turn = chat.add(user("Where is my order?"))
    listed = chat.remember("A list", value={"ids": [16, 170], "memo": "one\ntwo"})
    compact = chat.observe('{"ids":[4,5]}')

    def found(words):
        return send(queries.FindRecords, containing=words).items

    assert found("order 17") == found("chat") == found('"list ids"') == []
    assert found("order CHAT-17") == [turn.id]
    assert (found("two 170"), found("5")) == ([listed.id], [compact.id])


def test_a_phrase_that_almost_matches_everywhere_takes_no_longer(space, send):
    space.agent("a").observe("a " * 100_000)
    began = time.process_time()
    assert send(queries.FindRecords, containing=f'"{"a " * 1_900}aa"').items == []
    assert time.process_time() - began < 5


def test_a_search_finds_what_revoke_takes_under_the_same_filters(space, send):
    furnish(space)
    first, second = (quote_a_price(space, name, 5) for name in ("one", "two"))
    space.agent("billing").act("refund", {"order": 18}, basis=[space.belief("order/17", "owed")])
    space.erase(space.agent("billing").remember("Gone"))

    for filters in [
        {"tool": "price"},
        {"tool": "price", "until": second.result.created_at},
        {"tool": "refund"},
        {"source": "price"},
        {"written_by": "billing"},
        {"in_session": "one", "since": first.action.created_at},
    ]:
        named = send(
            commands.Revoke, records=send(queries.FindRecords, **filters).items, dry_run=True
        )
        assert named.revoked and named == send(commands.Revoke, **filters, dry_run=True)
    calls = send(queries.FindRecords, tool="price", kind="action").items
    assert calls == [second.action.id, first.action.id]


def test_the_last_page_of_sessions_and_of_repairs_is_never_empty(space, send):
    for number in range(4):
        space.revoke(space.agent("ab"[number % 2]).session(f"chat-{number}").observe("Seen"))
    for query, asked in [
        (queries.ListSessions, {"limit": 2}),
        (queries.ListSessions, {"limit": 1, "newest_first": True, "written_by": "b"}),
        (queries.ListRepairs, {"limit": 2}),
    ]:
        first = send(query, **asked)
        last = send(query, **asked, after=first.cursor)
        assert (len(last.items), last.cursor) == (asked["limit"], None)
        assert len({each.id for each in first.items + last.items}) == 2 * asked["limit"]


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


@pytest.mark.parametrize(
    ("message", "holds"),
    [
        ({"role": "user", "content": [IMAGE, IMAGE]}, ["image", "image"]),
        (
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a"}}]},
            ["image"],
        ),
        ({"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}, ["audio"]),
        ({"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}, ["file"]),
        ({"role": "user", "parts": [{"inlineData": {"data": "AA=="}}]}, ["file"]),
        ({"type": "human", "data": {"content": [IMAGE]}}, ["image"]),
        (
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}]},
            ["thinking"],
        ),
        ({"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}, ["thinking"]),
        ({"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"}, ["thinking"]),
        ({"role": "model", "parts": [{"text": "Hm", "thought": True}]}, ["thinking"]),
        ({"kind": "response", "parts": [{"part_kind": "thinking", "content": "Hm"}]}, ["thinking"]),
        ({"role": "user", "content": [{"type": "tool_result", "content": [IMAGE]}]}, ["image"]),
        ({"role": "assistant", "content": [{"type": "tool_use", "name": "t", "input": IMAGE}]}, []),
    ],
)
def test_a_reading_names_each_part_that_is_not_words(message, holds):
    assert readings.reading(message, whole=True).holds == holds


def test_a_ground_is_quoted_where_it_has_the_value(space, send):
    space.tool("pay", grounded=["*"])
    chat = space.agent("a").session("chat")
    padding = "And so on. " * 30
    chat.add(user(f"I had 11,000. {padding}Pay 1,000 to Ana Lind, card C_42. {padding}"))
    paid = chat.act("pay", {"usd": 1000, "to": {"name": "ana lind", "card": "C_42"}})
    (card,) = send(queries.Describe, ids=[paid.id], whole=True)
    matches = {path: quote.match for path, quote in card.quotes.items()}
    assert matches == {"usd": "1,000", "to.name": "Ana Lind", "to.card": "C_42"}
    assert card.quotes["usd"].before.endswith("Pay ") and len(card.quotes["usd"].after) < 100
