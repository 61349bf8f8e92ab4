"""The cluster through its gateway, against the bare servers. Everything shares one machine.

The gateway and the processor are processes of their own. Writes and reads are measured with no
processor running, as their floors are; then it is started, and timed as it catches up.
"""

import os
import re
import statistics
import sys
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from queue import Queue

import httpx
from kafka import TopicPartition

import rescind
from benchmarks.speed.bare import Bare
from benchmarks.speed.corpus import sentences
from benchmarks.speed.measure import Finding, percentile, race, timed
from rescind_schema.limits import MIB
from rescind_services.gateway.tokens import Tokens
from rescind_services.local import Cassandra, Kafka, Process
from rescind_services.local.whole import service
from rescind_streams.cluster import Cluster, Settings, clients
from rescind_streams.cluster.setup import set_up
from rescind_streams.processors.rebuild import catch_up

ROOT = Path(__file__).resolve().parents[2]
_BATCH = 100
_CLIENTS = 64
#: Callers when many spaces are written. More would only queue for two cores.
_SPREAD_CLIENTS = 8
_MANY_SPACES = 1_000
#: The gateway's memory limit in deploy/kubernetes, and its `--spaces-mib` there.
_LIMIT_MIB, _SPACES_MIB = 1024, 512
#: Calls before any is timed, so that the JVMs have compiled what they will run.
_WARM_UP = 500

Work = Callable[[], object]


@dataclass
class Rig:
    folder: Path
    env: dict[str, str]
    site: Cluster
    bare: Bare
    gateway: Process
    #: Each thread that calls it has a connection of its own.
    ledger: rescind.Ledger
    scale: float
    texts: Iterator[str]

    def scaled(self, number: int) -> int:
        return max(round(number * self.scale), 3)

    def writer(self, *spaces: str) -> Work:
        names = cycle(spaces)
        return lambda: self.ledger.space(next(names)).agent("writer").remember(next(self.texts))


def cluster(folder: Path, scale: float) -> Iterator[Finding]:
    with servers(folder) as addresses, rigged(folder, addresses, scale) as rig:
        yield from measure(rig)


@contextmanager
def servers(folder: Path) -> Iterator[dict[str, str]]:
    with ExitStack() as stack:
        kafka, cassandra = Kafka(folder / "kafka"), Cassandra(folder / "cassandra")
        for node in (*kafka.nodes, cassandra.node):
            stack.callback(node.kill)
        cassandra.start(wait=False)
        kafka.start()
        cassandra.start()
        yield {"RESCIND_KAFKA": kafka.address, "RESCIND_CASSANDRA": cassandra.address}


def variables(servers: dict[str, str]) -> dict[str, str]:
    key = b64encode(os.urandom(32)).decode()
    return servers | {"RESCIND_MASTER_KEY": key, "RESCIND_REPLICAS": "1"}


def environment(more: dict[str, str]) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith("RESCIND_")} | more


@contextmanager
def rigged(
    folder: Path, servers: dict[str, str], scale: float, spaces: int = 2 * _MANY_SPACES
) -> Iterator[Rig]:
    env = environment(variables(servers))
    set_up(settings := Settings.from_environment(env))
    serve = ["serve", "--cluster", f"--max-spaces={spaces}", f"--spaces-mib={_SPACES_MIB}"]
    with (
        Cluster(settings) as site,
        closing(Bare(settings)) as bare,
        running(service("gateway", serve, folder, env)) as gateway,
    ):
        token = Tokens(site.registry).issue(spaces=None).secret
        url, texts = f"http://127.0.0.1:{gateway.port}", cycle(list(islice(sentences(1), 5_000)))
        with rescind.open(url, token=token) as ledger:
            yield Rig(folder, env, site, bare, gateway, ledger, scale, texts)


def measure(rig: Rig) -> Iterator[Finding]:
    yield from _one_client(rig)
    yield from _many_clients(rig)
    yield from _many_spaces(rig)
    catch_up(rig.site)
    batches, records = _batches(rig)
    yield batches
    with running(service("processor", ["process"], rig.folder, rig.env)) as processor:
        rate = records / _catching_up(rig, processor)
        yield Finding("a processor catching up", rate, "batches of 100", batches.ours, "/s", 2)
        yield from _to_a_subscriber(rig)
    yield from _overfilled(rig)


def _one_client(rig: Rig) -> Iterator[Finding]:
    write, agent = rig.writer("one"), rig.ledger.space("one").agent("writer")
    record = agent.remember("read this")
    works = (write, rig.bare.write, lambda: agent.get(record), rig.bare.end_offsets)
    _in_turn(works, rig.scaled(_WARM_UP))
    writes, floors, reads, ends = _in_turn(works, rig.scaled(1_000))
    floor = "a bare Cassandra write and Kafka send"
    yield from _latencies("one client's write", writes, floor, floors, 2, None)
    yield from _latencies("a fresh read", reads, "bare `end_offsets`", ends, 3, None)


def _many_clients(rig: Rig) -> Iterator[Finding]:
    write = rig.writer("crowded")
    _crowd(write, _CLIENTS, 2 * _CLIENTS)
    rounds = [
        (_crowd(write, 1, rig.scaled(200)), _crowd(write, _CLIENTS, rig.scaled(2_000)))
        for _ in range(3)
    ]
    alone, crowd = zip(*rounds, strict=True)
    one, many = (statistics.median(rate for rate, _ in runs) for runs in (alone, crowd))
    yield Finding("64 clients writing one space", many, "one client", one, "/s", 5)
    p99 = [percentile([ms for _, run in runs for ms in run], 0.99) for runs in (crowd, alone)]
    yield Finding("64 clients writing one space, p99", p99[0], "one client", p99[1], "ms")


def _many_spaces(rig: Rig) -> Iterator[Finding]:
    spaces = rig.scaled(_MANY_SPACES)
    few, many = (rig.writer(*(f"of-{n}-{i}" for i in range(n))) for n in (10, spaces))
    _crowd(few, _SPREAD_CLIENTS, 10)
    loading, _ = _crowd(many, _SPREAD_CLIENTS, spaces)
    rates = [[_crowd(w, _SPREAD_CLIENTS, spaces)[0] for w in (many, few)] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    yield Finding(f"writing {spaces:,} spaces", ours, "10 spaces", theirs, "/s", 0.7)
    yield Finding("first writes to new spaces", loading, "10 spaces", theirs, "/s")
    yield from peak_memory(rig.gateway, f"{spaces:,} small spaces")


def _overfilled(rig: Rig) -> Iterator[Finding]:
    """More content than the gateway's whole memory."""
    memories = [{"text": " ".join(islice(rig.texts, 50))} for _ in range(2 * _BATCH)]
    spaces = rig.scaled(_MANY_SPACES)
    for number in range(spaces):
        rig.ledger.space(f"full-{number}").agent("writer").remember_many(memories)
    written = spaces * sum(len(memory["text"]) for memory in memories) / MIB
    yield from peak_memory(rig.gateway, f"{written:,.0f} MiB of text in {spaces:,} spaces")


def peak_memory(process: Process, load: str, limit: int = _LIMIT_MIB) -> Iterator[Finding]:
    status = Path(f"/proc/{process.pid}/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s+(\d+)", status.read_text())):
        what = f"the {process.name}'s peak memory, {load}"
        yield Finding(what, int(peak[1]) / 1024, "its limit", limit, "MiB", at_most=1)


def _batches(rig: Rig) -> tuple[Finding, int]:
    agent, rounds, calls = rig.ledger.space("batches").agent("writer"), 5, rig.scaled(80)
    rivals = {
        "ours": lambda: agent.remember_many([{"text": text} for text in islice(rig.texts, _BATCH)]),
        "bare": lambda: rig.bare.batch(_BATCH),
    }
    ours, bare = (_BATCH / seconds for seconds in race(rivals, rounds, calls).values())
    finding = Finding("batches of 100", ours, "bare Cassandra batches", bare, "/s", 0.25)
    return finding, (rounds * calls + 1) * _BATCH


def _catching_up(rig: Rig, processor: Process) -> float:
    """Seconds from when it is given its partitions."""
    site, partition = rig.site, rig.site.partition("batches")
    generation, end = site.views.generation(), site.topic.end(partition)
    assert generation
    with httpx.Client(base_url=f"http://127.0.0.1:{processor.port}", trust_env=False) as probes:
        _wait(processor, lambda: "processor_partitions 0.0" not in probes.get("/metrics").text)
    return timed(
        lambda: _wait(processor, lambda: site.views.progress(generation, partition) >= end)
    )


def _to_a_subscriber(rig: Rig) -> Iterator[Finding]:
    space, settings = rig.ledger.space("revoking"), rig.site.settings
    agent, calls = space.agent("writer"), rig.scaled(300)
    warm_up = max(calls // 10, 1)
    records = iter(agent.remember_many([{"text": "wrong"}] * (warm_up + calls)))
    places = [
        TopicPartition(settings.topic("revocations"), rig.site.partition(space.name)),
        TopicPartition(rig.bare.relayed, 0),
    ]
    command = [sys.executable, "-m", "benchmarks.speed.bare"]
    relay = Process("bare-agent", command, rig.folder, 0, rig.env | {"PYTHONPATH": str(ROOT)})
    with running(relay, wait=False), _subscriber(settings, places) as heard:

        def delay(cause: Work) -> float:
            time.sleep(0.02)  # For whatever follows the last message to be over.
            start = time.perf_counter()
            cause()
            return (heard.get(timeout=120) - start) * 1000

        causes = (lambda: space.revoke(next(records)), lambda: rig.bare.send(b"relay"))
        delays = [[delay(cause) for cause in causes] for _ in range(warm_up + calls)]
    ours, theirs = zip(*delays[warm_up:], strict=True)
    yield from _latencies("`revoke` to a subscriber", ours, "a bare Faust agent", theirs, 3, 3)


@contextmanager
def _subscriber(settings: Settings, places: list[TopicPartition]) -> Iterator["Queue[float]"]:
    """The times at which messages arrive."""
    heard: Queue[float] = Queue()
    stop = threading.Event()

    def listen() -> None:
        with closing(clients.consumer(settings, auto_offset_reset="earliest")) as consumer:
            consumer.assign(places)
            while not stop.is_set():
                for messages in consumer.poll(500).values():
                    for _ in messages:
                        heard.put(time.perf_counter())

    with ThreadPoolExecutor(1) as pool:
        listening = pool.submit(listen)
        try:
            yield heard
        finally:
            stop.set()
            listening.result()


def _in_turn(works: Sequence[Work], calls: int) -> list[Sequence[float]]:
    """Milliseconds for each call of each."""
    return list(zip(*([timed(work) * 1000 for work in works] for _ in range(calls)), strict=True))


def _crowd(work: Work, callers: int, calls: int) -> tuple[float, list[float]]:
    """Calls a second, and the milliseconds of each."""
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        times = list(pool.map(lambda _: timed(work) * 1000, range(calls)))
        return calls / (time.perf_counter() - start), times


def _latencies(
    what: str,
    ours: Sequence[float],
    against: str,
    theirs: Sequence[float],
    *targets: float | None,
) -> Iterator[Finding]:
    for (name, share), target in zip({"median": 0.5, "p99": 0.99}.items(), targets, strict=True):
        one, other = (percentile(list(times), share) for times in (ours, theirs))
        yield Finding(f"{what}, {name}", one, against, other, "ms", at_most=target)


def _wait(process: Process, condition: Callable[[], bool]) -> None:
    while not condition():
        if process.pid is None:
            raise RuntimeError(process.last_words())
        time.sleep(0.05)


@contextmanager
def running(process: Process, *, wait: bool = True) -> Iterator[Process]:
    try:
        process.start(wait=wait)
        yield process
    finally:
        process.stop()
