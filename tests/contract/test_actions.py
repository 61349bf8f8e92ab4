import time
from datetime import timedelta
from decimal import Decimal

import pytest

import rescind


@pytest.fixture
def agent(space):
    space.trust("clerk", 0.95)
    return space.agent("clerk")


@pytest.fixture
def ground(agent):
    return agent.remember("Order 17 is owed 40 USD")


def never(**_):
    raise AssertionError("the tool must not run")


def fails(error):
    def run(**_):
        raise error

    return run


def test_a_key_runs_once_whoever_asks(space, agent, ground):
    first = agent.act("pay", {"usd": 40}, basis=[ground], key="k", run=lambda usd: {"paid": usd})
    again = space.agent("other").act("pay", {"usd": 40}, basis=[ground], key="k", run=never)
    assert (again.id, again.result) == (first.id, {"paid": 40})
    with pytest.raises(rescind.Invalid, match="already used"):
        agent.act("pay", {"usd": 41}, basis=[ground], key="k", run=never)


def test_a_blocked_action_keeps_its_key_free(space, agent):
    hunch = space.agent("intern").remember("maybe owed")
    with pytest.raises(rescind.Blocked):
        agent.act("pay", basis=[hunch], key="k", run=never)
    space.confirm(hunch)
    assert agent.act("pay", basis=[hunch], key="k", run=lambda: "paid").result == "paid"


def test_an_exception_leaves_the_action_in_doubt(space, agent, ground):
    with pytest.raises(TimeoutError):
        agent.act("pay", basis=[ground], key="k", run=fails(TimeoutError()))
    with pytest.raises(rescind.InDoubt) as doubt:
        agent.act("pay", basis=[ground], key="k", run=never)
    assert [action.id for action in space.pending().in_doubt] == [doubt.value.action]
    space.settle(doubt.value.action, "done", result="found on the statement")
    assert agent.act("pay", basis=[ground], key="k", run=never).result == "found on the statement"
    assert not space.pending()
    with pytest.raises(rescind.Invalid, match="cannot become failed"):
        space.settle(doubt.value.action, "failed")


def test_a_certain_failure_is_neither_repeated_nor_listed(space, agent, ground):
    for run in (fails(rescind.ActionFailed("declined")), never):
        with pytest.raises(rescind.ActionFailed):
            agent.act("pay", basis=[ground], key="k", run=run)
    assert space.revoke(ground).irreversible == []


def test_a_tool_that_cannot_take_the_arguments_is_caught_before_the_gate(space, agent, ground):
    async def later(usd): ...

    for run in (lambda eur: None, later, "pay"):
        with pytest.raises(rescind.Invalid, match="`run`"):
            agent.act("pay", {"usd": 40}, basis=[ground], run=run)
    assert list(space.records(kind="action")) == []


@pytest.mark.parametrize(
    "make", [lambda: Decimal("1.5"), object, lambda: "x" * 2**21, lambda: float("nan")]
)
def test_the_outcome_is_recorded_whatever_the_result(space, agent, ground, make):
    made = make()
    action = agent.act("pay", basis=[ground], run=lambda: made)
    assert action.result is made
    assert space.get(action).outcome == "done"


def test_a_revocation_while_the_tool_runs_lists_it(space, agent, ground):
    repairs = []
    action = agent.act("pay", basis=[ground], run=lambda: repairs.append(space.revoke(ground)))
    assert repairs[0].irreversible == [action.id]
    assert [each.outcome for each in space.pending().irreversible] == ["done"]


def test_a_compensation_that_fails_stays_owed(space, agent, ground):
    space.tool("hold", effect="reversible")
    hold = agent.act("hold", {"seat": 4}, basis=[ground], run=lambda seat: None)
    with pytest.raises(rescind.Invalid, match="no compensation is owed"):
        space.compensate(hold, run=never)
    space.revoke(ground)
    with pytest.raises(ConnectionError):
        space.compensate(hold, run=fails(ConnectionError()))
    assert [each.id for each in space.pending().compensations] == [hold.id]


def test_a_compensation_that_was_cut_off_is_in_doubt(space, agent, ground):
    space.tool("hold", effect="reversible")
    hold = agent.act("hold", basis=[ground], run=lambda: None)
    space.revoke(ground)
    with pytest.raises(KeyboardInterrupt):
        space.compensate(hold, run=fails(KeyboardInterrupt()))
    with pytest.raises(rescind.InDoubt):
        space.compensate(hold, run=never)
    space.settle(hold, "compensated")
    assert not space.pending()


def test_a_grant_expires(space, agent, ground):
    space.tool("wire", needs_grant=True)
    with pytest.raises(rescind.Invalid, match="already have expired"):
        space.grant("wire", by="operator", expires=timedelta(seconds=-1))
    grant = space.grant("wire", by="operator", expires=timedelta(seconds=1))
    while agent.observe("tick").created_at < grant.expires:
        time.sleep(0.25)
    with pytest.raises(rescind.Blocked, match="needs_grant"):
        agent.act("wire", basis=[ground], run=never)


def test_a_session_waits_for_its_own_open_transaction(agent):
    chat = agent.session("chat")
    with chat.transaction() as tx:
        tx.remember("undecided")
        with pytest.raises(rescind.Blocked, match="in_flight"):
            chat.act("pay", run=never)
    assert chat.act("pay", run=lambda: "paid").result == "paid"
