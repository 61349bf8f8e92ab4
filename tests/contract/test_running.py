"""A tool that is at work, one that reports late, and what a request for approval shows."""

import time

import pytest

import rescind
from rescind_schema import limits
from tests.chats import asks, call, user


@pytest.fixture
def chat(space):
    yield space.agent("desk").session("chat")
    assert space.audit().violations == []


def time_out(**arguments):
    raise TimeoutError


@pytest.mark.parametrize("effect", ["irreversible", "read"])
def test_a_running_tool_is_not_in_doubt_and_cannot_be_settled_by_hand(space, chat, effect):
    space.tool("pay", effect=effect)

    def pay():
        (action,) = space.records(kind="action")
        assert (action.outcome, space.pending().in_doubt) == ("running", [])
        with pytest.raises(rescind.Invalid, match="still running"):
            space.settle(action, "failed")
        with pytest.raises(rescind.InDoubt):
            chat.act("pay", key="k", run=pytest.fail)
        return "paid"

    assert chat.act("pay", key="k", run=pay).result == "paid"


@pytest.mark.parametrize("address", ["embedded"], indirect=True)
def test_a_long_tool_keeps_its_lease(space, chat, monkeypatch):
    monkeypatch.setattr(limits, "RUNNING_SECONDS", 0.3)

    def slow():
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline and len(renewals()) < 4:
            time.sleep(0.05)

    def renewals():
        return [event for event in space.events() if event.type == "action_leased"]

    chat.act("pay", run=slow)
    ends = [event.data["until"] for event in renewals()]
    assert len(ends) >= 4 and ends == sorted(ends)


@pytest.mark.parametrize("said", ["done", "failed"])
def test_a_late_result_is_recorded_and_flagged_if_a_person_said_otherwise(
    space, chat, let_pass, said
):
    attempt = chat.attempt("pay")
    let_pass(limits.RUNNING_SECONDS + 1)
    (doubt,) = space.pending().in_doubt
    space.settle(doubt, said)

    attempt.returned("receipt 7")

    action = space.get(doubt)
    assert (action.outcome, action.result) == ("done", "receipt 7")
    assert space.pending().contradicted == ([action] if said == "failed" else [])
    if said == "failed":
        space.acknowledge(action)
    assert not space.pending()


def test_acknowledging_an_action_in_doubt_does_not_allow_its_repeat(space, chat):
    said = chat.add(user("Pay order 17"))
    with pytest.raises(TimeoutError):
        chat.act("pay", {"order": 17}, run=time_out)
    (action,) = space.revoke(said).irreversible
    space.acknowledge(action)
    other = space.agent("desk").session("other")
    with pytest.raises(rescind.Blocked, match="repeated"):
        other.act("pay", {"order": 17}, run=lambda order: pytest.fail("paid twice"))
    space.settle(action, "failed")
    assert other.act("pay", {"order": 17}, run=lambda order: "paid").outcome == "done"


def test_a_compensation_ends_as_an_action_does(space, chat):
    space.tool("hold", effect="reversible")
    said = chat.add(user("Hold room 4"))
    action = chat.act("hold", {"room": 4}, run=lambda room: "held")
    space.revoke(said)

    async def release(room):
        pytest.fail("nothing awaits this")

    with pytest.raises(rescind.Invalid):
        space.compensate(action, run=lambda room: release(room))
    assert [owed.outcome for owed in space.pending().compensations] == ["done"]
    with pytest.raises(TimeoutError):
        space.compensate(action, run=time_out)
    with pytest.raises(rescind.InDoubt):
        space.compensate(action, run=lambda room: pytest.fail("released twice"))


def test_the_arguments_that_run_are_judged_and_recorded(space, chat):
    space.tool("pay", approve_when={"usd": {"$gt": 500}})
    chat.add(asks(asked := call("pay", usd=80)))
    with pytest.raises(rescind.Blocked, match="needs_approval"):
        chat.attempt(asked, {"usd": 880})
    assert chat.attempt(asked, {"usd": 88}).returned("paid").arguments == {"usd": 88}


@pytest.mark.parametrize("key", [None, "k"])
def test_a_paused_tool_is_judged_again_before_it_goes_on(space, chat, key):
    space.trust("kb", 1)
    owed = space.agent("kb").remember("Order 17 is owed 40")
    chat.recall("order 17")
    first = chat.attempt("pay", {"order": 17}, key=key)
    first.paused()
    second = chat.attempt("pay", {"order": 17}, key=key)
    assert second.fresh and second.action.id == first.action.id
    second.paused()
    space.suspend(owed)
    with pytest.raises(rescind.Blocked, match="suspended"):
        chat.attempt("pay", {"order": 17}, key=key)
    assert not space.pending().in_doubt


def test_an_approval_overrules_only_the_refusals_that_its_request_showed(space, chat):
    space.tool("pay", approve_when={})
    space.trust("kb", 1)
    owed = space.agent("kb").remember("Order 17 is owed 40")
    chat.recall("order 17")

    def request():
        with pytest.raises(rescind.Blocked, match="needs_approval"):
            chat.act("pay", {"order": 17}, run=lambda order: pytest.fail("not approved"))
        (waiting,) = space.pending().approvals
        space.approve(waiting, by="dana")
        return waiting.basis, waiting.overrules

    assert request() == ((owed.id,), ())
    twice = chat.get(space.agent("notes").remember("Order 17 was charged twice"))
    assert request() == ((owed.id, twice.id), ("immature",))
    assert chat.act("pay", {"order": 17}, run=lambda order: "paid").decided_by == "dana"
