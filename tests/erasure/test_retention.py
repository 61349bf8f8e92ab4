import pytest

import rescind
from rescind_schema import limits
from tests.chats import call, model, user
from tests.erasure.residue import on_disk, traces

DAY = 86_400


@pytest.fixture
def opened(reopen):
    space, engine = reopen()
    space.policy(retention_seconds=30 * DAY)
    return space, engine


@pytest.mark.parametrize(
    "next_call", [lambda a: a.recall("x"), lambda a: a.remember("x")], ids=["read", "write"]
)
def test_the_next_call_erases_what_has_aged(opened, clock, tmp_path, monkeypatch, next_call):
    monkeypatch.setattr(limits, "STEP_EDGES", 5)
    space, engine = opened
    agent = space.agent("clerk")
    old = agent.remember_many({"text": f"ancient {n}"} for n in range(12))
    clock.seconds += 29 * DAY
    summary = agent.remember("all that is ancient", kind="summary", parents=old[:2])
    young = agent.remember("recent")
    assert len(agent.recall("ancient", limit=20)) == 13
    wanted = traces(engine, old)

    clock.seconds += DAY + 3600
    next_call(agent)

    assert on_disk(tmp_path, wanted) == set()
    assert [record.id for record in agent.recall("ancient")] == [summary.id]
    assert agent.get(young).text == "recent"
    assert space.audit().ok


def test_age_calls_for_no_compensation_but_hides_no_doubt(opened, clock):
    space, _ = opened
    space.tool("hold", effect="reversible")
    agent = space.agent("clerk")
    basis = space.confirm(agent.remember("owed"))
    for tool in ("pay", "hold"):
        agent.act(tool, basis=[basis], run=lambda: "done")
    unsettled = agent.act("wire", basis=[basis])
    clock.seconds += 31 * DAY
    pending = space.pending()
    assert [action.id for action in pending.in_doubt] == [unsettled.id]
    assert pending.irreversible + pending.compensations == []
    assert space.audit().ok


def test_a_session_goes_with_its_last_turn(opened, clock):
    space, _ = opened
    agent = space.agent("clerk")
    idle, busy = agent.session("idle", owner="ann"), agent.session("busy")
    for chat in (idle, busy):
        chat.add_many([user("hello"), model("hi")])
    space.grant("pay", by="dana")
    clock.seconds += 20 * DAY
    busy.add(user("still here"))
    clock.seconds += 11 * DAY

    assert [info.name for info in space.sessions()] == ["busy"]
    assert space.grants()[0].by is None
    assert busy.messages() == [user("still here")]
    clock.seconds += 31 * DAY
    assert list(space.sessions()) == []
    assert space.audit().ok


def test_a_space_with_nothing_left_to_erase_stops_writing(opened, clock):
    space, _ = opened
    space.agent("clerk").remember("once")
    heads = []
    for _ in range(4):
        clock.seconds += 31 * DAY
        space.pending()
        heads.append(space.audit().head)
    assert heads[-1] == heads[-2]


def test_zero_keeps_records_for_ever(opened, clock):
    space, _ = opened
    record = space.agent("clerk").remember("stays")
    space.policy(retention_seconds=0)
    clock.seconds += 1000 * DAY
    assert space.get(record).text == "stays"


def test_age_withholds_and_taints_nothing_that_came_from_a_record(opened, clock):
    space, _ = opened
    space.trust("clerk", 0.95)
    agent = space.agent("clerk")
    old = agent.remember("Returns cost 35 USD")
    clock.seconds += 20 * DAY
    chat = agent.session("chat")
    chat.get(old)
    chat.add_many([user("And for a lamp?"), model("35 USD")])
    young = [chat.remember("Quoted 35 USD"), agent.remember("Charge for returns", parents=[old])]
    clock.seconds += 11 * DAY

    assert list(agent.records(isolation="causally_stable")) == young
    assert (space.get(old).state, space.get(old).reason) == ("revoked", "aged")
    assert not space.pending() and len(chat.messages()) == 2
    chat.act("charge", {"usd": 35}, run=lambda usd: None)
    agent.act("charge", {"usd": 36}, basis=young, run=lambda usd: None)
    with pytest.raises(rescind.Rejected):
        agent.remember("It is still so", parents=[old])

    repair = space.revoke(old)
    assert list(agent.records()) == [] and len(repair.irreversible) == 2
    space.undo(repair)
    assert list(agent.records()) == young
    assert space.audit().ok


def test_a_kind_or_a_source_has_its_own_age_also_after_a_change(opened, clock):
    space, _ = opened
    space.policy(retention_by_kind={"turn": 2 * DAY}, retention_by_source={"kb": 0})
    chat = space.agent("clerk").session("chat")
    records = [
        chat.add(user("hello")),
        chat.remember("a note"),
        space.agent("kb").remember("a rule"),
    ]
    for days, gone in ((3, 1), (28, 2), (999, 2)):
        clock.seconds += days * DAY
        assert [space.get(each).erased for each in records] == [n < gone for n in range(3)]
    space.policy(retention_by_source={})
    assert space.get(records[2]).erased
    assert space.audit().ok


def test_no_call_is_left_without_its_result(opened, clock):
    space, _ = opened
    space.tool("page", effect="read")
    space.policy(retention_by_source={"page": DAY})
    chat = space.agent("clerk").session("chat")
    chat.add(user("What is new?"))
    chat.call(call("page"), run=lambda: "Headlines")
    chat.add(model("Not much."))
    clock.seconds += 2 * DAY
    assert chat.messages() == [user("What is new?"), model("Not much.")]
    chat.add(model("Anything else?"))
    assert space.audit().ok


def test_a_session_keeps_the_owner_of_a_record_that_has_aged(opened, clock):
    space, _ = opened
    agent = space.agent("clerk")
    old = agent.remember("Has diabetes", owner="ann")
    clock.seconds += 29 * DAY
    chat = agent.session("chat")
    chat.recall("diabetes", owner="ann")
    clock.seconds += 2 * DAY
    assert space.get(old).erased and chat.remember("Needs insulin").owner == "ann"
    assert space.audit().ok


def test_no_older_value_comes_back_for_one_that_has_aged(opened, clock):
    space, _ = opened
    space.policy(retention_by_source={"form": DAY})
    space.trust("form", 0.6)
    slot = {"subject": "ann", "attribute": "city"}
    space.agent("clerk").remember("Oslo", **slot)
    space.agent("form").remember("Bern", **slot)
    clock.seconds += 2 * DAY
    space.revoke(space.agent("clerk").remember("Lyon", **slot))
    assert space.agent("clerk").belief(**slot) is None
    assert space.audit().ok
