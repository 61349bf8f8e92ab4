"""Whether a call costs more in a larger space: on a cluster from a cold start, and in a folder."""

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import rescind
from benchmarks.speed import cluster
from benchmarks.speed.corpus import sentences
from benchmarks.speed.measure import Finding, race, timed
from rescind_services.local.whole import service
from rescind_streams.rules.sessions import recaps

_texts = itertools.cycle(list(itertools.islice(sentences(5), 20_000)))
#: Each owner has this many records, whatever the size of the space.
_OWNED = 100
_SMALL, _MEMORY_MIB = 1_000, 600
_SEARCH = "import rescind, sys; rescind.open(sys.argv[1]).space('bench').recall(sys.argv[2])"


def _fill(space: rescind.Space, size: int) -> list[rescind.Record]:
    """Returns one record of each owner."""
    space.trust("writer", 0.95)
    agent, sample = space.agent("writer"), []
    for at in range(0, size, 1000):
        numbers = range(at, min(at + 1000, size))
        batch = (
            {"text": next(_texts), "owner": f"owner {n // _OWNED}"}
            | {"subject": f"order/{n}", "attribute": "note"}
            for n in numbers
        )
        sample += agent.remember_many(batch)[::_OWNED]
    return sample


def large_space(folder: Path, scale: float) -> Iterator[Finding]:
    with cluster.servers(folder) as servers:
        yield from large_space_on(servers, folder, scale)


def large_space_on(servers: dict[str, str], folder: Path, scale: float) -> Iterator[Finding]:
    """The gateway holds one space, so each call that changes spaces is a first call."""
    large = max(int(1_000_000 * scale), 2 * _SMALL)
    with (
        cluster.rigged(folder, servers, scale, spaces=1) as rig,
        cluster.running(service("processor", ["process"], folder, rig.env)) as processor,
    ):
        spaces = {size: rig.ledger.space(f"of-{size}") for size in (_SMALL, large)}
        calls = {size: _first_calls(space, _fill(space, size)) for size, space in spaces.items()}
        for name in calls[large]:
            took: dict[int, list[float]] = {size: [] for size in spaces}
            for _, size in itertools.product(range(15), spaces):
                _await_views(rig, spaces[size].name)
                took[size].append(timed(calls[size][name]) * 1000)
            small, big = map(statistics.median, took.values())
            what = f"a gateway's first {name} in {large:,} records"
            yield Finding(what, big, f"in {_SMALL:,}", small, "ms", at_most=3)
        serving = f"writing and serving {large:,} records"
        yield from cluster.peak_memory(rig.gateway, serving, _MEMORY_MIB)
        yield from cluster.peak_memory(processor, serving, _MEMORY_MIB)
        if not spaces[large].audit().ok:
            raise AssertionError("the audit failed")
        yield from cluster.peak_memory(rig.gateway, "auditing them", _MEMORY_MIB)


def _first_calls(
    space: rescind.Space, sample: list[rescind.Record]
) -> dict[str, Callable[[], object]]:
    agent, fresh = space.agent("writer"), map(str, itertools.count())
    spread = (sample[n * 7919 % len(sample)] for n in itertools.count())

    def gate() -> None:
        record = next(spread)
        agent.act("pay", {"n": next(fresh)}, basis=[record], owner=record.owner)

    return {
        "get": lambda: space.get(next(spread)),
        "write": lambda: agent.remember(next(_texts), owner=next(spread).owner),
        "gate": gate,
        "recall for one owner": lambda: agent.recall((r := next(spread)).text, owner=r.owner),
    }


def _await_views(rig: cluster.Rig, space: str) -> None:
    site, partition = rig.site, rig.site.partition(space)
    while site.views.checkpoint(space, partition).offset < site.topic.end(partition):
        time.sleep(0.05)


def tenfold(folder: Path, scale: float) -> Iterator[Finding]:
    small, large = (max(int(size * scale), size // 10) for size in (10_000, 100_000))
    calls = {size: _owner_calls(folder / str(size), size) for size in (small, large)}
    for name in calls[large]:
        took = race({str(size): each[name] for size, each in calls.items()}, rounds=7, calls=1)
        times = took[str(large)] * 1e3, f"at {small:,}", took[str(small)] * 1e3
        yield Finding(f"{name} at {large:,} records", *times, "ms", at_most=2)


def _owner_calls(folder: Path, size: int) -> dict[str, Callable[[], object]]:
    space = rescind.open(folder).space("bench")
    sample = _fill(space, size)
    owners = (record.owner for record in sample)
    search = [sys.executable, "-c", _SEARCH, str(folder), " ".join(sample[0].text.split()[:6])]
    return {
        "a one-shot keyword search": partial(subprocess.run, search, check=True),
        "`holdings`": lambda: space.holdings(sample[-1].owner or ""),
        "`erase(owner=)`": lambda: space.erase(owner=next(owners)),
    }


def session_without_turns(folder: Path, scale: float) -> Iterator[Finding]:
    """Each write follows a read, as a tool server's do."""
    agent = rescind.open(folder).space("bench").agent("writer")
    lengths = (max(int(length * scale), 2) for length in (100, 1_000))
    # A call's cost rises and falls between two recaps, so a round goes from one to the next.
    writes, rounds, calls = {}, 3, max(int(recaps.ITEMS * scale), 1)
    for length in lengths:
        chat = agent.session(str(length))
        writes[str(length)] = write = partial(_write_and_read, chat)
        for _ in range(length - rounds * calls // 2):
            write()
    (short, few), (long, many) = race(writes, rounds, calls).items()
    what = f"a write and a read after {int(long):,}, with no model turn"
    yield Finding(what, many * 1e6, f"after {short}", few * 1e6, "µs", at_most=2)


def _write_and_read(chat: rescind.Session) -> None:
    chat.get(chat.remember(next(_texts)))
