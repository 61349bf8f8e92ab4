import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rescind_schema.errors import Unavailable
from rescind_streams.cluster import batcher


def behind_a_slow_request(monkeypatch, rows, *, refused=None):
    """What was sent, and each row's error, when these rows come while another is under way."""
    monkeypatch.setattr(batcher, "WAIT_SECONDS", 60)
    monkeypatch.setattr(batcher, "_QUICK_SECONDS", 60)
    sent, began, go = [], threading.Event(), threading.Event()

    def send(group):
        sent.append(sorted(group))
        began.set()
        go.wait(60)
        if refused in group:
            raise Unavailable("its replicas are down")

    shared = batcher.Batcher(send)
    with ThreadPoolExecutor(len(rows) + 1) as pool:
        pool.submit(shared.write, "first")
        began.wait(60)
        writes = [pool.submit(shared.write, row) for row in rows]
        while len(shared._latest.rows) < len(rows):
            go.wait(0.001)
        assert not any(write.done() for write in writes)
        go.set()
    return sent[1:], [write.exception() for write in writes]


def test_rows_that_wait_together_share_a_request(monkeypatch):
    assert behind_a_slow_request(monkeypatch, "abc") == ([["a", "b", "c"]], [None] * 3)


def test_one_row_that_is_refused_fails_no_other(monkeypatch):
    sent, errors = behind_a_slow_request(monkeypatch, "abc", refused="b")
    assert sorted(sent) == [["a"], ["a", "b", "c"], ["b"], ["c"]]
    assert [type(error) for error in errors] == [type(None), Unavailable, type(None)]


def test_a_row_alone_is_tried_once():
    def send(group):
        tried.append(group)
        raise Unavailable("down")

    tried = []
    with pytest.raises(Unavailable):
        batcher.Batcher(send).write("a")
    assert tried == [["a"]]


def test_the_keys_of_many_spaces_all_arrive(cluster):
    spaces = [f"shared-{number}" for number in range(40)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda name: cluster.keys.put(name, b"n", {1: name.encode()}), spaces))
    for name in spaces:
        assert list(cluster.keys.get(name, [1])) == [(1, b"n", name.encode())]
