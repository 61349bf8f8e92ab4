"""Two gateways write one space, and no processor runs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rescind
from rescind_schema import limits
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import Loaded


@pytest.fixture
def both(quiet, elsewhere, serve, name):
    gateways = serve(quiet), serve(elsewhere)
    token = gateways[0].token()
    return [gateway.open(token).space(name) for gateway in gateways]


def together(spaces, work):
    with ThreadPoolExecutor(len(spaces)) as pool:
        return list(pool.map(work, spaces))


def test_one_order_and_no_lost_update(both):
    def count_to_20(space):
        agent, done = space.agent("counter"), 0
        while done < 20:
            try:
                with agent.transaction() as tx:
                    now = tx.belief("counter", "value")
                    value = now.value + 1 if now else 1
                    tx.remember("n", subject="counter", attribute="value", value=value)
                done += 1
            except rescind.Rejected as error:
                assert error.reason == "stale"

    together(both, count_to_20)
    assert [space.belief("counter", "value").value for space in both] == [40, 40]
    assert list(both[0].events()) == list(both[1].events())
    assert both[0].audit().ok


def test_no_action_runs_twice(both):
    ground, paid = both[0].confirm(both[0].agent("a").remember("owed")), []

    def pay_all(space):
        for n in range(25):
            try:
                space.agent("a").act(
                    "pay", {"n": n}, basis=[ground], key=f"pay-{n}", run=lambda n: paid.append(n)
                )
            except rescind.InDoubt:
                continue  # The other has it in hand.

    together(both * 2, pay_all)
    assert sorted(paid) == list(range(25))


@pytest.mark.parametrize("first_use", ["read", "act"])
def test_once_revoke_returns_on_one_the_other_refuses(both, first_use, monkeypatch):
    monkeypatch.setattr(limits, "STEP_EDGES", 3)
    one, other = both
    root = last = one.agent("a").remember("root")
    for _ in range(6):
        last = one.agent("a").remember("descendant", parents=[last])
    agent = other.agent("a")
    assert agent.act("pay", basis=[other.confirm(last)], run=lambda: "paid").result == "paid"
    one.revoke(root)

    def read():
        assert agent.recall("descendant") == []
        with pytest.raises(rescind.NotFound):
            agent.get(last)

    def act():
        with pytest.raises(rescind.Blocked, match="revoked"):
            agent.act("ship", basis=[last], run=pytest.fail)

    for use in (read, act) if first_use == "read" else (act, read):
        use()


def test_once_erase_returns_on_one_the_other_has_forgotten(both):
    record = both[0].agent("a").remember("my card is 4111")
    assert [found.id for found in both[1].search("card")] == [record.id]
    both[0].erase(record)
    assert (both[1].search("card"), both[1].get(record).text) == ([], "")


def test_reads_share_a_question_only_if_it_was_asked_after_they_began(
    quiet, elsewhere, name, monkeypatch
):
    reader, writer, answers = Loaded(quiet, name), Loaded(elsewhere, name), []
    writer.agent.remember("first")
    reader.state()
    real, let_go = quiet.topic.end, threading.Event()

    def slow_to_come_back(partition):
        answers.append(real(partition))
        let_go.wait()
        return answers[-1]

    def read():
        return reader.engine.read(lambda draft: draft.store.head.seq)

    monkeypatch.setattr(quiet.topic, "end", slow_to_come_back)
    with ThreadPoolExecutor(9) as pool:
        early = pool.submit(read)
        eventually(lambda: answers)
        writer.agent.remember("second")
        later = [pool.submit(read) for _ in range(8)]
        eventually(lambda: all(each.running() for each in later))
        time.sleep(0.2)
        let_go.set()
    assert (early.result(), [each.result() for each in later]) == (1, [2] * 8)
    assert len(answers) < 9


def test_bookmarks_are_shared_and_never_move_back(quiet, elsewhere, name):
    here, there = quiet.storage(name).bookmarks, elsewhere.storage(name).bookmarks
    assert there.get("events", "g") == (0, 0)
    for position in [(3, 7), (4, 0), (3, 900)]:
        here.advance("events", "g", position)
    assert (there.get("events", "g"), there.get("events", "other")) == ((4, 0), (0, 0))
