"""Whatever was opened before a fork works in the child, and the parent's copy is unharmed."""

import asyncio
import multiprocessing
import sys
import threading

import pytest

from rescind import aio
from rescind_schema import limits

FORK = multiprocessing.get_context("fork")
OWNERS = ("ann", "bob", "cy")


@pytest.fixture(params=["folder", "gateway"])
def address(request, tmp_path):
    if request.param == "folder":
        return {"where": str(tmp_path / "ledger")}
    return request.getfixturevalue("gateway_address")


def in_children(work, arguments, once_forked=lambda: None):
    children = [FORK.Process(target=work, args=[each], daemon=True) for each in arguments]
    for child in children:
        child.start()
    once_forked()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * len(children)


def test_each_child_gets_its_own_answers(space):
    chats = {owner: space.agent("a").session(owner, owner=owner) for owner in OWNERS}
    for owner, chat in chats.items():
        chat.remember(f"the PIN of {owner}")
    together = FORK.Barrier(len(OWNERS))

    def work(owner):
        for _ in range(10):
            together.wait(30)
            assert [record.owner for record in chats[owner].recall("PIN")] == [owner]

    in_children(work, OWNERS)
    assert [record.owner for record in chats["ann"].recall("PIN")] == ["ann"]


def test_so_does_each_child_that_awaits(address):
    ledger = aio.open(**address)

    async def round_trip(text):
        for _ in range(5):
            assert (await asyncio.wait_for(agent.remember(text), 30)).text == text

    with asyncio.Runner() as parent:
        agent = parent.run(ledger.space("s").agent("a"))
        parent.run(round_trip("parent"))
        in_children(lambda owner: asyncio.run(round_trip(owner)), OWNERS)
        parent.run(round_trip("parent again"))
        parent.run(ledger.close())


def test_a_fork_while_other_threads_write(space, monkeypatch):
    agent, stop = space.agent("a"), threading.Event()
    agent.remember("first")

    def write():
        while not stop.is_set():
            agent.remember("heartbeat")

    def work(owner):
        monkeypatch.setattr(limits, "DEADLINE_SECONDS", 10)
        assert agent.get(agent.remember(owner)).text == owner

    threads = [threading.Thread(target=write) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        # The file's lock has no queue, so writers that never paused could keep a child out.
        in_children(work, OWNERS, once_forked=stop.set)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert space.audit().ok


def test_a_child_that_leaves_its_parents_transaction_does_not_end_it(space):
    with space.agent("a").transaction() as tx:
        tx.remember("staged")
        in_children(lambda error: tx.__exit__(type(error), error, None), [SystemExit()])
    assert [record.state for record in tx.results] == ["committed"]


def test_a_child_follows_a_subscription_on_a_connection_of_its_own(ledger, space):
    space.revoke(space.agent("a").remember("wrong"))
    subscription = ledger.subscribe("revocations", spaces=[space.name])
    in_children(lambda _: sys.exit(subscription.poll(30) is None), OWNERS)
    assert subscription.poll(30)
