import pytest

import rescind


def test_events_are_ordered_resume_and_hold_no_content(space):
    chat = space.agent("clerk").session("canary", owner="canary", context={"canary": "canary"})
    record = chat.remember("canary", subject="canary", attribute="canary", key="canary")
    space.revoke(record, note="canary", by="canary")
    events = list(space.events())
    assert "canary" not in repr(events)
    assert [(e.seq, e.index) for e in events] == sorted({(e.seq, e.index) for e in events})
    assert [e.data["revoked"] for e in events if e.type == "repaired"] == [[record.id]]
    assert list(space.events(after=2)) == [event for event in events if event.seq > 2]


def test_following_sees_later_events(space):
    space.trust("a", 1)
    following = space.events(after=1, follow=True)
    space.trust("b", 1)
    assert next(following).data["source"] == "b"


def test_a_group_resumes_where_it_stopped(ledger, space):
    agent = space.agent("clerk")
    ids = [space.revoke(agent.remember(str(n))).id for n in range(3)]

    def subscribe(group):
        return ledger.subscribe("revocations", group=group, spaces=[space.name], timeout=0)

    with subscribe("billing") as feed:
        assert next(feed).id == ids[0]
    with pytest.raises(ZeroDivisionError), subscribe("billing") as feed:
        assert next(feed).id == ids[1]
        raise ZeroDivisionError
    assert [message.id for message in subscribe("billing")] == ids[1:]
    assert list(subscribe("billing")) == []
    assert [message.id for message in subscribe("other")] == ids


def test_an_unknown_topic_is_refused(ledger):
    with pytest.raises(rescind.Invalid, match="topic"):
        ledger.subscribe("gossip")
