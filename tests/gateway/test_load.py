"""A gateway under more than it can take: it groups, sheds and closes, and loses nothing."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import rescind
from rescind_services.gateway.capacity import Capacity
from rescind_streams.embedded.tables import SqliteStore


@contextmanager
def stalled(served, name):
    """Holds a space's turn, as a slow disk would."""
    with served.gateway.spaces.using(name) as service:
        service.finish_repairs()
        with service.engine._scheduler._turn:
            yield service.engine


def post(served, space, text="a"):
    body = {"agent": "clerk", "memories": [{"text": text}]}
    url = f"{served.url}/v1/spaces/{space}/remember"
    return httpx.post(url, json=body, trust_env=False, verify=False, timeout=60)


def test_writers_that_wait_together_share_an_entry(served, until):
    space = served.open().space("shop")
    clerk = space.agent("clerk")
    clerk.remember("first")
    with ThreadPoolExecutor(20) as pool, stalled(served, "shop") as engine:
        for number in range(20):
            pool.submit(clerk.remember, str(number))
        until(lambda: len(engine._scheduler._waiting) == 20)
    assert len(list(space.records())) == 21
    assert {event.seq for event in space.events()} == {1, 2}


def test_a_stuck_space_gets_429_and_a_full_gateway_503(serve, until):
    served = serve(capacity=Capacity(requests=4))
    gateway = served.gateway
    ledger = served.open()
    with ThreadPoolExecutor(8) as pool:

        def fill(space, total):
            for _ in range(2):
                admitted.append(pool.submit(ledger.space(space).agent("clerk").remember, "a"))
            until(lambda: gateway._by_space.used == total)

        admitted = []
        with stalled(served, "one"), stalled(served, "two"):
            fill("one", 2)
            busy = post(served, "one")
            assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
            assert post(served, "calm").status_code == 200
            fill("two", 4)
            assert post(served, "calm").status_code == 503
            assert httpx.get(f"{served.url}/readyz", trust_env=False).status_code == 200
            patient = pool.submit(ledger.space("calm").agent("clerk").remember, "later")
        assert all(each.result().text == "a" for each in admitted)
        assert patient.result().text == "later"
    assert [len(list(ledger.space(name).records())) for name in ("one", "two", "calm")] == [2, 2, 2]


def test_spaces_are_closed_to_make_room_and_come_back_whole(serve):
    served = serve(capacity=Capacity(spaces=2))
    ledger = served.open()
    written = {name: ledger.space(name).agent("clerk").remember(name) for name in "bcdef"}
    assert len(served.gateway.spaces) == 2
    for name, record in written.items():
        assert [found.id for found in ledger.space(name).recall(name)] == [record.id]
    with stalled(served, "b"), stalled(served, "c"):
        assert post(served, "d").status_code == 503


def test_an_idle_space_is_closed(serve, until):
    served = serve(capacity=Capacity(idle_seconds=0.05))
    space = served.open().space("shop")
    record = space.agent("clerk").remember("a")
    until(lambda: len(served.gateway.spaces) == 0)
    assert space.get(record) == record


def test_two_gateways_run_an_action_once_and_share_a_revocation_at_once(serve):
    spaces = [serve().open().space("shop") for _ in range(2)]
    spaces[0].trust("clerk", 1)
    basis = spaces[0].agent("clerk").remember("owed")
    child = spaces[1].agent("clerk").remember("so pay", parents=[basis])
    ran = []

    def pay(number):
        clerk = spaces[number % 2].agent("clerk")
        order = number // 4
        try:
            clerk.act("pay", {"object": order}, basis=child, key=str(order), run=append)
        except rescind.InDoubt:
            return

    def append(object):
        ran.append(object)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(pay, range(40)))
    assert sorted(ran) == list(range(10))
    spaces[0].revoke(basis)
    assert spaces[1].agent("clerk").recall("pay") == []
    with pytest.raises(rescind.Blocked):
        spaces[1].agent("clerk").act("pay", {"object": 99}, basis=child, run=append)
    assert spaces[1].audit().ok


def test_large_requests_share_a_budget_and_small_ones_pass_beside_them(serve, until):
    served, large = serve(capacity=Capacity(requests_bytes=1_000_000)), "x" * 200_000
    with ThreadPoolExecutor() as pool, stalled(served, "one"):
        first = pool.submit(post, served, "one", large)
        until(lambda: served.gateway._by_space.used == 1)
        assert post(served, "two", large).status_code == 503
        assert post(served, "two").status_code == 200
    assert first.result().status_code == post(served, "two", large).status_code == 200
    assert served.gateway.memory.used == 0


@pytest.mark.parametrize("read", ["lineage", "dry run"])
def test_a_long_read_gives_up_its_turn_and_still_answers(serve, monkeypatch, read):
    served = serve(capacity=Capacity(turn_seconds=0.05, long_reads=1))
    space = served.open(timeout=0).space("shop")
    agent = space.agent("clerk")
    root = agent.remember("root")
    children = agent.remember_many([{"text": "child", "parents": [root]}] * 3)
    shared = served.gateway.spaces._spaces["shop"].service.engine.storage.store
    apart, go_on, row = threading.Event(), threading.Event(), SqliteStore.row
    middle = int(children[1].id.rpartition("-")[2])

    def slowly(store, key):
        if key == middle and store is shared:
            time.sleep(0.06)
        elif key == middle:
            apart.set()
            assert go_on.wait(30)
        return row(store, key)

    def ask():
        if read == "lineage":
            return [edge.child for edge in space.lineage(root, "down")]
        return space.revoke(root, dry_run=True).revoked[1:]

    monkeypatch.setattr(SqliteStore, "row", slowly)
    with ThreadPoolExecutor() as pool:
        long = pool.submit(ask)
        try:
            assert apart.wait(30)
            assert agent.remember("written meanwhile").text
            with pytest.raises(rescind.Unavailable, match="other long reads"):
                ask()
        finally:
            go_on.set()
        assert long.result() == [child.id for child in children]
    assert space.revoke(root).revoked[1:] == long.result()
