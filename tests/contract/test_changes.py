"""The topic of changes, and groups that share it."""

import threading

import pytest

import rescind
from rescind_schema.api import queries


def heard(ledger, space):
    feed = ledger.subscribe("changes", spaces=[space.name], timeout=0)
    return [(change.type, change.ids) for change in feed]


def test_withdrawals_that_no_revocation_lists_are_heard(ledger, space):
    clerk = space.agent("clerk")
    old = clerk.remember("Lyon", subject="ann", attribute="city", value="Lyon")
    derived = clerk.remember("Ship to Lyon", parents=[old])
    before = len(heard(ledger, space))
    new = clerk.remember("Turin", subject="ann", attribute="city", value="Turin")
    space.suspend(new)
    space.declassify(new, readers=["billing"])
    assert list(ledger.subscribe("revocations", spaces=[space.name], timeout=0)) == []
    assert heard(ledger, space)[before:] == [
        ("withheld", [old.id, derived.id]),
        ("committed", [new.id]),
        ("suspended", [new.id]),
        ("access_changed", [new.id]),
    ]
    space.revoke(new)
    assert heard(ledger, space)[-1] == ("restored", [old.id, derived.id])
    space.erase(new)
    assert heard(ledger, space)[-1] == ("erased", [new.id])


def test_members_of_a_group_share_the_spaces_and_miss_nothing(ledger, space):
    names = [f"{space.name}-{n}" for n in range(4)]
    written = {n: [ledger.space(n).agent("a").remember(t).id for t in "abc"] for n in names}
    both_have_one, got = threading.Barrier(2, timeout=60), ([], [])

    def work(mine):
        with ledger.subscribe("changes", group="index", spaces=names, timeout=0) as feed:
            for change in feed:
                mine.append(change)
                if len(mine) == 1:
                    both_have_one.wait()

    members = [threading.Thread(target=work, args=(mine,)) for mine in got]
    for member in members:
        member.start()
    for member in members:
        member.join()
    assert got[0][0].space != got[1][0].space
    for name, ids in written.items():
        assert [c.ids[0] for mine in got for c in mine if c.space == name] == ids


def test_a_dead_members_messages_go_to_another(ledger, space, let_pass):
    ids = [space.agent("a").remember(text).id for text in "abc"]
    dead, other = (
        ledger.subscribe("changes", group="index", spaces=[space.name], timeout=0) for _ in "12"
    )
    assert next(dead).ids == ids[:1]
    assert next(dead).ids == ids[1:2]
    assert other.poll() is None
    let_pass(queries.CLAIM_SECONDS)
    assert [change.ids[0] for change in other] == ids[1:]
    # It was only slow, and is not given what the other has dealt with.
    assert list(dead) == []


def test_a_deleted_space_is_gone_for_everyone(ledger, space, address):
    kept = ledger.space(f"{space.name}-kept").agent("a")
    record, other = space.agent("a").remember("secret"), kept.remember("kept")
    with rescind.open(**address) as elsewhere:
        held_open = elsewhere.space(space.name)
        assert held_open.get(record).text == "secret"
        receipt = ledger.delete_space(space.name)
        for handle in (held_open, space):
            for attempt in (lambda h: h.get(record), lambda h: h.agent("a").remember("again")):
                with pytest.raises(rescind.NotFound, match="was deleted"):
                    attempt(handle)
    assert receipt.remains and receipt.entries > 1
    assert space.name not in ledger.spaces()
    assert ledger.delete_space(space.name) == receipt
    assert kept.get(other).text == "kept"


def test_a_mistyped_name_is_not_used_up(ledger, space):
    with pytest.raises(rescind.NotFound, match="nothing was deleted"):
        ledger.delete_space(space.name)
    assert space.agent("a").remember("fine").text == "fine"


def test_subscribers_hear_of_a_deletion_once_even_if_they_were_away(ledger, space):
    def news(feed):
        return [change.type for change in feed if change.space == space.name]

    space.agent("a").remember("secret")
    present = ledger.subscribe("changes", timeout=0)
    revocations = ledger.subscribe("revocations", timeout=0)
    assert (news(present), list(revocations)) == (["committed"], [])
    ledger.delete_space(space.name)
    assert (news(present), news(present), list(revocations)) == (["space_deleted"], [], [])
    for expected in (["space_deleted"], []):
        with ledger.subscribe("changes", group="away", timeout=0) as feed:
            assert news(feed) == expected


def test_references_outlive_the_erasure_of_what_was_already_revoked(ledger, space):
    space.trust("clerk", 1)
    basis = space.agent("clerk").remember("Order 17 is owed 40 USD")
    chat = space.agent("clerk").session("Ann's chat", reference="ticket-9")
    chat.get(basis)
    action = chat.act("refund", {"order": 17}, run=lambda order: "paid", reference="payment-4")
    space.revoke(basis)
    space.erase(basis)
    revoked, erased = ledger.subscribe("revocations", spaces=[space.name], timeout=0)
    assert revoked.references == {chat.id: "ticket-9", action.id: "payment-4"}
    assert (revoked.erased, erased.revoked) == ([], [])
    assert erased.erased == [basis.id, action.id]
    assert erased.references[action.id] == "payment-4"
    changes = {c.type: c for c in ledger.subscribe("changes", spaces=[space.name], timeout=0)}
    assert changes["session_tainted"].references == {chat.id: "ticket-9"}
    assert changes["erased"].references == {action.id: "payment-4"}


def test_a_request_for_approval_and_its_decision_are_heard(ledger, space):
    space.trust("clerk", 1)
    space.tool("wire", approve_when={})
    basis = space.agent("clerk").remember("Ann is owed 900 USD")
    with pytest.raises(rescind.Blocked) as refusal:
        space.agent("clerk").session("chat").act("wire", {"usd": 900}, basis=[basis])
    space.approve(request := refusal.value.request, by="dana")
    assert heard(ledger, space)[1:] == [
        ("approval_requested", [request]),
        ("approval_decided", [request]),
    ]
