"""The embedded ledger against itself: the gate, repair, a large ledger and a long session."""

import itertools
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import rescind
from benchmarks.speed.corpus import sentences
from benchmarks.speed.measure import Finding, race, timed
from benchmarks.speed.peers import BATCH

_texts = itertools.cycle(list(itertools.islice(sentences(4), 20_000)))

_FIRST_GET = "import rescind, sys; rescind.open(sys.argv[1]).space('bench').get(sys.argv[2])"
#: Walks every record, so that each cache is as full as it gets, and then searches.
_MEMORY = """
import json, re, rescind, sys
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
space = rescind.open(sys.argv[1]).space("bench")
for record in space.records():
    pass
walked = peak()
space.recall(record.text)
print(json.dumps([walked, peak()]))
"""


def _writer(folder: Path) -> tuple[rescind.Space, rescind.Agent]:
    space = rescind.open(folder).space("bench")
    space.trust("writer", 0.95)
    return space, space.agent("writer")


def gate(folder: Path, scale: float) -> Iterator[Finding]:
    _, agent = _writer(folder)
    basis = agent.remember("owed", subject="s", attribute="a", parents=[agent.observe("seen")])
    keys = map(str, itertools.count())
    rivals = {
        "gate": lambda: agent.act("pay", {"n": next(keys)}, basis=[basis], key=next(keys)),
        "write": lambda: agent.remember(next(_texts)),
    }
    took = race(rivals, rounds=9, calls=max(int(400 * scale), 2))
    times = took["gate"] * 1e6, "a single write", took["write"] * 1e6
    yield Finding("the gate's decision", *times, "µs", at_most=2)


def repair(folder: Path, scale: float) -> Iterator[Finding]:
    rates = {}
    for size in (int(10_000 * scale), int(100_000 * scale)):
        space, agent = _writer(folder / str(size))
        root = agent.remember("root")
        # A tree that fans out tenfold: record n is a child of record n // 10.
        ids, writing = [root.id], 0.0
        while len(ids) <= size:
            places = range(len(ids), min(len(ids) + BATCH, len(ids) * 10, size + 1))
            batch = [{"text": next(_texts), "parents": [ids[n // 10]]} for n in places]
            writing += timed(
                lambda a=agent, b=batch, i=ids: i.extend(r.id for r in a.remember_many(b))
            )
        rates[size] = size / timed(lambda s=space, r=root: s.revoke(r))
        if space.get(ids[-1]).state != "revoked":
            raise AssertionError("the repair did not reach the last descendant")
    small, large = rates
    what = f"repair of {large:,} descendants"
    yield Finding(what, rates[large], "writing them in batches", large / writing, "/s", 3)
    yield Finding(what, rates[large], f"repair of {small:,}", rates[small], "/s", 0.8)


def large_ledger(folder: Path, scale: float) -> Iterator[Finding]:
    small, large = int(100_000 * scale), int(1_000_000 * scale)
    sample = _fill(folder / "small", 0, small)
    shutil.copytree(folder / "small", folder / "large")
    samples = {"small": sample, "large": sample[::10] + _fill(folder / "large", small, large)[::10]}
    operations = {name: _operations(folder / name, ids) for name, ids in samples.items()}
    for operation in operations["small"]:
        rivals = {name: each[operation] for name, each in operations.items()}
        took = race(rivals, rounds=9, calls=max(int(200 * scale), 2))
        times = took["large"] * 1e6, f"at {small:,}", took["small"] * 1e6
        yield Finding(f"{operation} at {large:,} records", *times, "µs", at_most=1.5)

    def python(*arguments: object) -> bytes:
        return subprocess.check_output([sys.executable, "-c", *map(str, arguments)])

    rivals = {
        "get": lambda: python(_FIRST_GET, folder / "large", sample[0]),
        "import": lambda: python("import rescind"),
    }
    took = race(rivals, rounds=9, calls=1)
    times = took["get"] * 1e3, "a bare `import rescind`", took["import"] * 1e3
    yield Finding(f"start, open and a first get at {large:,}", *times, "ms", at_most=3)
    if sys.platform == "linux":
        walked, searched = json.loads(python(_MEMORY, folder / "large"))
        yield Finding(
            f"memory, having read all {large:,}", walked, "the budget", 500, "MB", at_most=1
        )
        yield Finding(
            "memory, with their keyword index", searched, "the budget", 500, "MB", at_most=1
        )
    on_disk = sum(file.stat().st_size for file in (folder / "large").iterdir())
    yield Finding("disk, for each record", on_disk / large, "its text", len(next(_texts)), "bytes")


def _fill(folder: Path, start: int, end: int) -> list[str]:
    """Writes records that each have a slot, and returns the ids of one in ten."""
    with rescind.open(folder) as ledger:
        ledger.space("bench").trust("writer", 0.95)
        agent, sample = ledger.space("bench").agent("writer"), []
        for at in range(start, end, 1000):
            batch = (
                {"text": next(_texts), "subject": f"order/{n}", "attribute": "note"}
                for n in range(at, min(at + 1000, end))
            )
            sample += [record.id for record in agent.remember_many(batch)[::10]]
    return sample


def _operations(folder: Path, sample: list[str]) -> dict[str, Callable[[], object]]:
    """Each works on records from all over the ledger, none of which it has read before."""
    space, agent = _writer(folder)
    spread = (sample[n * 7919 % len(sample)] for n in itertools.count())
    fresh = map(str, itertools.count())

    def revoke() -> None:
        root = agent.remember(next(_texts), parents=[next(spread)])
        agent.remember_many([{"text": next(_texts), "parents": [root]}] * 3)
        space.revoke(root)

    return {
        "a write": lambda: agent.remember(next(_texts), subject=next(fresh), attribute="note"),
        "a get": lambda: agent.get(next(spread)),
        "the gate": lambda: agent.act("pay", {"n": next(fresh)}, basis=[next(spread)]),
        "writing and revoking 4 records": revoke,
    }


def long_session(folder: Path, scale: float) -> Iterator[Finding]:
    _, agent = _writer(folder)
    length, roles = int(10_000 * scale), itertools.cycle(["user", "assistant"])

    def turns(count: int) -> list[dict[str, str]]:
        return [{"role": next(roles), "content": next(_texts)} for _ in range(count)]

    long = agent.session("long")
    for _ in range(length // BATCH):
        long.add_many(turns(BATCH))
    calls = max(int(100 * scale), 2)
    short = [agent.session(str(n)) for n in range(9 * calls + 1)]
    for chat in short:
        chat.add_many(turns(8))
    rivals = {
        "long": lambda: [long.add(turn) for turn in turns(2)],
        "short": lambda: [chat.add(turn) for chat in [short.pop()] for turn in turns(2)],
    }
    took = race(rivals, rounds=9, calls=calls)
    times = took["long"] * 5e5, "the ninth and tenth", took["short"] * 5e5
    yield Finding(f"a new turn after {length:,}", *times, "µs", at_most=1.5)
