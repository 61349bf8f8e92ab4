import pytest

from rescind_schema import limits
from tests.chats import model, user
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
