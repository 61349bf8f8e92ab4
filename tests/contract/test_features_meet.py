"""Guarantees that each feature keeps alone, and has to keep beside the others."""

from datetime import timedelta

import pytest

import rescind
from tests.chats import asks, call, model, result, user


def reused():
    return pytest.raises(rescind.Invalid, match="key was already used")


def test_a_key_never_serves_another_owners_record(space):
    agent = space.agent("a")
    ann, bob = agent.session("ann", owner="ann"), agent.session("bob", owner="bob")
    hers = ann.remember("Prefers email", key="channel")
    with reused():
        bob.remember("Prefers email", key="channel")
    with reused():
        agent.remember("Prefers email", key="channel", owner="bob")
    assert (
        agent.session("again", owner="ann").remember("Prefers email", key="channel").id == hers.id
    )
    space.erase(hers)
    with reused():
        bob.remember("Prefers email", key="channel")


@pytest.mark.parametrize(
    "other",
    [
        {"subject": "bob"},
        {"attribute": "food"},
        {"value": 2},
        {"metadata": {"tier": 3}},
        {"kind": "summary"},
        {"confidence": 0.7},
        {"readers": ["a"]},
        {"scope": {"task": "lunch"}},
        {"source": "rumour"},
        {"owner": "ann"},
    ],
    ids=lambda other: next(iter(other)),
)
def test_a_key_with_any_other_detail_is_refused(space, other):
    agent, details = space.agent("a"), {"subject": "ann", "attribute": "drink", "value": 1}
    first = agent.remember("Tea", key="k", **details)
    with reused():
        agent.remember("Tea", key="k", **details | other)
    assert agent.remember("Tea", key="k", **details).id == first.id


def test_a_key_on_an_operators_command_is_for_one_request(space):
    agent = space.agent("a")
    _, bobs, other = (agent.remember("x", owner=owner) for owner in ("ann", "bob", "cy"))
    receipt = space.erase(owner="ann", key="ticket")
    with reused():
        space.erase(owner="bob", key="ticket")
    assert space.erase(owner="ann", key="ticket").erased == receipt.erased
    assert space.get(bobs).text == "x"

    terms = {"by": "dana", "expires": timedelta(hours=1), "key": "g"}
    grant = space.grant("pay", **terms)
    assert space.grant("pay", **terms).id == grant.id
    for tool, change in [("ship", {}), ("pay", {"uses": 2}), ("pay", {"arguments": {"usd": 1}})]:
        with reused():
            space.grant(tool, **terms | change)

    space.revoke(other, key="r")
    with reused():
        space.revoke(other, restore=False, key="r")


def test_a_key_on_a_models_call_is_for_one_deed(space):
    chat = space.agent("a").session("c")
    chat.call(call("refund", order=17), key="refund", run=lambda order: "paid")
    with reused():
        chat.call(call("refund", order=18), key="refund", run=lambda order: "paid")


@pytest.mark.parametrize("through", ["act", "call"])
def test_a_result_is_bound_to_what_its_tool_read(space, through):
    space.tool("lookup", effect="read")
    clerk = space.agent("clerk", roles=["hr"])
    phone, chat = clerk.remember("Ann's phone is 555-0147", readers=["hr"]), clerk.session("c")

    def lookup(q):
        return [record.text for record in chat.recall(q)]

    def retry(agent):
        return agent.act("lookup", {"q": "phone"}, key="k", run=lookup)

    if through == "act":
        chat.act("lookup", {"q": "phone"}, key="k", run=lookup)
    else:
        chat.call(call("lookup", q="phone"), key="k", run=lookup)
    assert "555" in str(retry(clerk).result)
    assert retry(space.agent("sales")).result is None

    later = clerk.session("later")
    retry(later)
    retold = later.remember("Ring her on 555-0147")
    assert retold.readers == (("hr",),)

    assert retold.id in space.erase(phone).erased
    assert "555-0147" not in str(list(space.records()))


@pytest.mark.parametrize("verb", ["revoke", "erase"])
@pytest.mark.parametrize("named", ["the original", "its action", "the copy"])
def test_a_replayed_result_goes_with_its_original(space, verb, named):
    space.tool("lookup", effect="read")
    agent, lookup = space.agent("a"), call("lookup")
    wrong, chat = agent.remember("wrong"), agent.session("c")
    chat.add(user("hi"))
    chat.get(wrong)
    original = chat.call(lookup, run=lambda: "member 000-12")
    chat.add(model("ok"))
    space.revoke(wrong)
    chat.rebuild(lambda said: asks(lookup) if said[-1]["role"] == "user" else model("ok"))
    (copy,) = [turn for turn in chat.turns() if "000-12" in turn.text]

    which = {"the original": original, "its action": original.parents[0], "the copy": copy}
    getattr(space, verb)(which[named])
    assert chat.tainted
    assert space.get(copy).state == "revoked"
    assert verb == "revoke" or "000-12" not in str(list(space.records()))


def test_a_replayed_result_outlives_the_erasure_of_what_only_prompted_it(space):
    agent, lookup = space.agent("a"), call("lookup")
    chat = agent.session("c")
    secret = chat.add(user("My PIN is 4417"))
    chat.add(user("Am I a member?"))
    chat.call(lookup, run=lambda: "member 000-12")
    space.revoke(secret)
    chat.rebuild(lambda said: asks(lookup))
    space.erase(secret)
    assert "000-12" in str(chat.messages())


def test_erasing_a_confirmed_copy_erases_its_original(space):
    agent = space.agent("a")
    seen = agent.observe("a chart")
    old = agent.remember("Ann has diabetes", kind="summary", parents=[seen])
    space.revoke(seen)
    copy = space.confirm(old)
    assert space.erase(copy).erased == [old.id, copy.id]
    assert space.get(seen).text == "a chart"


def test_an_erased_deed_is_not_repeated_until_it_is_acknowledged(space):
    space.trust("a", 0.95)
    agent, paid = space.agent("a"), []

    def refund(order):
        owed = agent.remember("owed")
        return owed, agent.act(
            "refund", {"order": order}, basis=[owed], run=lambda order: paid.append(order)
        )

    owed, first = refund(17)
    receipt = space.erase(owed)
    assert any(first.id in line and "keyed hash" in line for line in receipt.remains)
    with pytest.raises(rescind.Blocked) as refusal:
        refund(17)
    assert refusal.value.reason == "repeated"
    refund(18)
    space.acknowledge(first)
    refund(17)
    assert paid == [17, 18, 17]


def test_erasing_an_owner_lists_their_deeds_and_leaves_nothing_waiting(space):
    chat = space.agent("a").session("c", owner="ann")
    refund = chat.act("refund", {"order": 17}, run=lambda order: "paid")
    assert space.erase(owner="ann").repair.irreversible == [refund.id]
    assert not space.pending()


@pytest.mark.parametrize("authority", [0.4, 0.5, 0.6])
def test_a_guess_at_a_restricted_value_fares_the_same_right_or_wrong(space, authority):
    space.trust("sales", authority)
    hr, sales = space.agent("hr", roles=["people"]), space.agent("sales")
    fates = set()
    for guess in (3, 4):
        slot = {"text": "band", "subject": f"person/{guess}", "attribute": "band"}
        hr.remember(value=4, readers=["people"], **slot)
        (made,) = sales.remember_many([slot | {"value": guess}], partial=True)
        fates.add((made.state, made.reason, space.get(made).disputed))
    assert len(fates) == 1


@pytest.mark.parametrize("verb", ["revoke", "quarantine", "suspend"])
def test_replacing_a_withheld_record_tells_nothing_of_it(space, verb):
    hidden = space.agent("hr").remember("x", subject="ann's test", attribute="result", owner="ann")
    getattr(space, verb)(hidden)
    with pytest.raises((rescind.Rejected, rescind.NotFound)) as refusal:
        space.agent("sales").remember("y", replaces=hidden.id)
    assert "ann" not in repr(refusal.value.args).replace(hidden.id, "")


def test_a_tool_that_returns_a_coroutine_has_not_run(space):
    async def refund():
        raise AssertionError("never awaited")

    chat = space.agent("a").session("c")
    with pytest.raises(rescind.Invalid, match="can await"):
        chat.act("refund", run=lambda: refund())
    with pytest.raises(rescind.Invalid, match="generator function"):
        chat.act("refund", run=lambda: (yield))
    assert [action.outcome for action in space.records(kind="action")] == ["failed"]


def test_a_confirmation_is_for_the_state_that_was_seen(space):
    memory = space.agent("a").remember("x")
    space.revoke(memory)
    with pytest.raises(rescind.Invalid, match="is revoked, no longer committed"):
        space.confirm(memory, expect="committed")
    assert space.confirm(memory, expect="revoked").state == "action_safe"


def test_a_session_is_found_by_its_id(space):
    chat = space.agent("a").session("c")
    turn = chat.add(user("hi"))
    assert list(space.records(session=chat.id)) == list(space.records(session="c")) == [turn]


def test_a_result_that_a_framework_stored_twice_goes_from_both_places(space):
    chat = space.agent("a").session("c")
    attempt = chat.attempt("lookup")
    attempt.returned("member 000-12")
    pair = [asks(call("lookup")), result("member 000-12")]
    space.erase(chat.add_many(pair, gated={"c1": attempt.action})[1])
    assert "000-12" not in str(list(space.records()))


def test_a_handle_that_missed_a_rebuild_may_not_even_read_with_a_tool(space):
    space.tool("look", effect="read")
    agent = space.agent("a")
    secret, chat = agent.remember("4417"), agent.session("c")
    chat.get(secret)
    space.erase(secret)
    space.session("c").rebuild()
    with pytest.raises(rescind.SessionTainted):
        chat.act("look", {"q": "4417"})
