import pytest

import rescind
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_streams.dispatch.decide import decide
from rescind_streams.embedded import Folder
from tests.chats import model


def chain(engine, depth):
    """Each record the parent of the next. Many go in one entry, as a group commit would have it."""

    ids = []

    def extend(draft):
        last = ids and ids[-1]
        for _ in range(min(depth - len(ids), 5000)):
            memory = commands.Memory(text="link", parents=(last,) if last else ())
            answer = decide(draft, commands.Remember(agent="a", memories=[memory])).answer
            yield (last := draft.public(answer.ids[0]))

    while len(ids) < depth:
        ids += engine.write(lambda draft: list(extend(draft)))
    return ids


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    yield folder
    folder.close()


def test_a_chain_100_000_deep_is_revoked(folder):
    ids = chain(folder.service("s").engine, 100_000)
    space = rescind.Ledger(folder).space("s")
    other = space.agent("a").remember("unrelated")
    assert space.revoke(ids[0]).revoked == ids
    assert (space.get(ids[-1]).state, space.get(other).state) == ("revoked", "committed")


def test_nothing_is_served_between_steps_and_the_next_to_open_finishes(folder, monkeypatch):
    monkeypatch.setattr(limits, "STEP_EDGES", 3)
    engine = folder.service("s").engine
    ids = chain(engine, 200)
    space = rescind.Ledger(folder).space("s")
    agent, last = space.agent("a"), space.confirm(ids[-1])
    chat = agent.session("chat")
    chat.get(last)
    agent.act("pay", basis=[last], run=lambda: "paid")
    fresh = space.confirm(agent.remember("fresh"))

    # The first step alone, as if its caller had died.
    engine.write(lambda draft: decide(draft, commands.Revoke(records=(ids[0],))))

    assert agent.recall("link") == []
    with pytest.raises(rescind.NotFound):
        agent.get(last)
    with pytest.raises(rescind.Rejected, match="bad_parent"):
        agent.remember("more", parents=[last])
    with pytest.raises(rescind.Blocked, match=r"\(revoked\)"):
        agent.act("ship", basis=[last])
    with pytest.raises(rescind.Blocked, match=r"\(repeated\)"):
        agent.act("pay", basis=[fresh])
    for use in (chat.messages, lambda: chat.add(model("x"))):
        with pytest.raises(rescind.SessionTainted):
            use()
    assert space.get(last).state == "action_safe"

    with rescind.open(folder.path) as reopened:
        assert reopened.space("s").get(last).state == "revoked"


@pytest.mark.parametrize("budget", [1, 2, 7])
def test_the_size_of_a_step_does_not_change_the_repair(space, monkeypatch, budget):
    agent = space.agent("a")
    agent.remember("old", subject="s", attribute="a")
    root = agent.remember("new", subject="s", attribute="a")
    wide = agent.remember_many([{"text": "x", "kind": "summary", "parents": [root]}] * 12)
    agent.remember_many([{"text": "y", "parents": wide}] * 3)
    whole = space.revoke(root, dry_run=True)
    monkeypatch.setattr(limits, "STEP_EDGES", budget)
    stepped = space.revoke(root)
    assert [len(whole.revoked), len(whole.quarantined), len(whole.restored)] == [4, 12, 1]
    for field in ("revoked", "quarantined", "restored"):
        assert getattr(stepped, field) == getattr(whole, field)
