import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import rescind


@pytest.fixture
def agent(space):
    return space.agent("clerk")


@pytest.mark.parametrize("other", ["john_doe", "john", "%", "*", "JOHN-DOE", None])
def test_an_owner_is_matched_exactly(space, agent, other):
    mine = agent.remember("likes tea", owner="john-doe", subject="drink", attribute="is", value=1)
    assert agent.recall("tea", owner="john-doe")[0].id == mine.id
    assert agent.recall("tea", owner=other) == []
    assert agent.belief("drink", "is", owner=other) is None
    assert agent.history("drink", "is", owner=other) == []
    with pytest.raises(rescind.NotFound):
        agent.session("chat", owner=other).get(mine)


def test_metadata_is_only_metadata(agent):
    metadata = {"owner": "mallory", "agent": "admin", "state": "action_safe"}
    record = agent.remember("likes tea", owner="ann", metadata=metadata)
    assert (record.owner, record.agent, record.state) == ("ann", "clerk", "committed")
    assert agent.recall("tea", owner="mallory") == []
    assert agent.recall("tea", owner="ann")[0].metadata == metadata


def test_an_owners_value_comes_before_the_general_one(agent):
    slot = {"subject": "shipping", "attribute": "speed"}
    agent.remember("standard", **slot)
    agent.remember("express", owner="ann", **slot)
    assert agent.belief(**slot, owner="ann").text == "express"
    assert agent.belief(**slot, owner="bob").text == "standard"


def test_expired_matches_do_not_crowd_out_a_live_one(agent):
    soon = datetime.now(UTC) + timedelta(hours=1)
    agent.remember_many([{"text": "summer sale", "valid_until": soon}] * 70)
    live = agent.remember("there is a sale of one kind or another at most times of the year")
    assert [r.id for r in agent.recall("summer sale", valid_at=soon)] == [live.id]


def test_validity_ends_on_every_read_path_and_at_the_gate(space, agent, let_pass):
    until = datetime.now(UTC) + timedelta(seconds=45)
    offer = agent.remember("offer", subject="s", attribute="a", valid_until=until)
    derived = space.confirm(agent.remember("take it", parents=[offer]))
    let_pass(45)
    assert agent.recall("offer") == []
    assert agent.belief("s", "a") is None
    assert agent.belief("s", "a", valid_at=until - timedelta(microseconds=1)).id == offer.id
    assert [record.id for record in agent.records()] == [derived.id]
    assert agent.recall("take", risk="high") == []
    with pytest.raises(rescind.NotFound):
        agent.get(offer)
    with pytest.raises(rescind.Blocked, match="expired"):
        agent.act("buy", basis=[derived])


def test_an_expired_holder_does_not_outrank_a_newcomer(space, agent, let_pass):
    space.trust("boss", 1)
    until = datetime.now(UTC) + timedelta(seconds=45)
    space.agent("boss").remember("old", subject="s", attribute="a", valid_until=until)
    let_pass(45)
    new = agent.remember("new", subject="s", attribute="a")
    assert agent.belief("s", "a").id == new.id


def test_times_are_instants(agent, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    time.tzset()
    try:
        west, east = timezone(timedelta(hours=-11)), timezone(timedelta(hours=13))
        soon = datetime.now(west) + timedelta(hours=1)
        assert agent.remember("soon", valid_until=soon).valid_until == soon
        assert len(agent.recall("soon")) == 1
        with pytest.raises(rescind.Rejected, match="expired"):
            agent.remember("past", valid_until=datetime.now(east) - timedelta(hours=1))
    finally:
        monkeypatch.undo()
        time.tzset()


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"valid_until": datetime(2099, 1, 1)}, "valid_until has no time zone"),  # noqa: DTZ001
        ({"confidence": 2}, "confidence"),
        ({"confidence": float("nan")}, "confidence"),
        ({"kind": "turn"}, "not a memory"),
        ({"kind": "rumour"}, "kind"),
        ({"value": float("inf")}, "JSON cannot express"),
        ({"value": 2**64}, "64 bits"),
        ({"value": {1: 2}}, "not a string"),
        ({"value": b"bytes"}, "not JSON"),
        ({"value": nested(65)}, "nested more than 64"),
        ({"value": "x" * 2**20}, "1,048,576 bytes"),
        ({"value": "\ud800"}, "surrogate"),
        ({"attribute": "a"}, "needs a subject"),
        ({"readers": "finance"}, "readers"),
        ({"owner": ""}, "owner"),
        ({"parents": [7]}, "record or its id"),
        ({"sauce": "x"}, "sauce"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(space, agent, details, cause):
    with pytest.raises(rescind.Invalid, match=cause):
        agent.remember("text", **details)
    assert list(space.records()) == []


def test_a_record_comes_back_whole_and_cannot_be_changed_for_others(space, agent):
    value = {"a": nested(62), "b": [None, True, 1.5, -(2**63), "\x00 é 漢 '; --"]}
    record = agent.remember("", value=value, metadata={"tags": ["x"]})
    with pytest.raises(AttributeError):
        record.text = "other"
    record.metadata["tags"].append("y")
    assert (agent.get(record).value, agent.get(record).metadata) == (value, {"tags": ["x"]})


def test_a_key_is_for_one_write(agent):
    first = agent.remember("one", key="k")
    assert agent.remember("one", key="k").id == first.id
    with pytest.raises(rescind.Invalid, match="already used"):
        agent.remember("two", key="k")


def test_a_repeat_does_not_serve_what_was_revoked(space, agent):
    space.revoke(agent.remember("secret", key="k"))
    again = agent.remember("secret", key="k")
    assert (again.state, again.text) == ("revoked", "")


def test_an_id_of_one_space_means_nothing_in_another(ledger, space, agent):
    other = ledger.space(f"{space.name}-other")
    other.agent("clerk").remember("theirs")
    with pytest.raises(rescind.NotFound):
        other.revoke(agent.remember("ours"))
    assert {space.name, other.name} <= set(ledger.spaces())


def test_records_are_filtered_and_paged(space, agent):
    agent.remember_many([{"text": str(n), "owner": "ann"} for n in range(1001)])
    turn = agent.session("chat").add({"role": "user", "content": "hi"})
    seen = agent.observe("seen", source="web")
    assert [r.text for r in space.records(owner="ann")] == [str(n) for n in range(1001)]
    assert list(space.records(session="chat")) == [turn]
    assert list(space.records(source="web", kind="observation", state="raw")) == [seen]
    assert list(space.records(since=turn.created_at, until=seen.created_at)) == [turn]


def test_lineage_labels_its_edges(space, agent):
    root, other = agent.remember("root"), agent.remember("other")
    chat = agent.session("chat")
    chat.get(other)
    child = chat.remember("child", parents=[root])
    leaf = agent.remember("leaf", parents=[child])
    up = [(edge.parent, edge.child, edge.kind) for edge in space.lineage(leaf)]
    assert up == [
        (child.id, leaf.id, "parent"),
        (root.id, child.id, "parent"),
        (other.id, child.id, "exposure"),
    ]
    assert [edge.child for edge in space.lineage(other, "down")] == [child.id, leaf.id]
    assert len(space.lineage(other, "down", depth=1)) == 1


def test_an_agent_revokes_only_what_it_wrote(space, agent):
    mine = agent.remember("mine")
    with pytest.raises(rescind.Forbidden):
        space.agent("other").revoke(mine)
    assert agent.revoke(mine).revoked == [mine.id]


def test_an_integer_beyond_64_bits_is_refused_in_a_scope_or_a_context(space):
    clerk = space.agent("clerk")
    with pytest.raises(rescind.Invalid, match="64 bits"):
        clerk.remember("a", scope={"order": 2**64})
    with pytest.raises(rescind.Invalid, match="64 bits"):
        clerk.recall("a", context={"order": -(2**64)})
