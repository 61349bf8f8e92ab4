"""One run: start the cluster, work it through faults, let it settle, and gather the evidence."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

import rescind
from benchmarks.chaos import clients, episodes, faults, views
from benchmarks.chaos.history import Delivery, Fault, History
from benchmarks.chaos.rig import PARTITIONS, Rig, wait_until
from rescind_schema.stored import codec, events
from rescind_services.gateway.server import running
from rescind_services.gateway.tokens import Tokens
from rescind_streams.cluster import Cluster
from rescind_streams.cluster.revocations import RevocationFeed
from rescind_streams.cluster.topic import partition_of
from rescind_streams.engine.fence import open_space
from rescind_streams.queries.audit import audit

#: Longer than a gateway goes on trying, so that every unknown outcome is by then decided.
_LAST_WORD_SECONDS = 35.0


def spaces() -> list[str]:
    """One on each partition, and one more that shares a partition."""
    names = (f"s{number}" for number in count())
    wanted = [*range(PARTITIONS), 0]
    return [next(n for n in names if partition_of(n, PARTITIONS) == place) for place in wanted]


def _all_spaces() -> list[str]:
    return [*spaces(), *episodes.SPACES]


def run(
    rig: Rig,
    history: History,
    plan: Iterable[tuple[str, str]],
    *,
    seed: int,
    rate: float,
    progress: Callable[[Fault], object] = lambda fault: None,
) -> None:
    """Fills in `history` as it goes, so that a run which fails still leaves one."""
    draw = random.Random(seed)
    with rescind.open(rig.urls[0], token=rig.token) as ledger, _subscribed(rig, history):
        for name in spaces():
            clients.prepare(ledger.space(name))
        with (
            clients.working(history, rig.urls, rig.token, spaces(), seed, rate),
            episodes.playing(history, rig.urls, rig.token),
        ):
            for target, way in plan:
                history.faults.append(faults.inflict(rig, history, target, way, draw))
                progress(history.faults[-1])
        unknown = (op.start for op in history.operations if op.error == "Unavailable")
        time.sleep(max(max(unknown, default=0) + _LAST_WORD_SECONDS - time.monotonic(), 0))
        with Cluster(rig.settings) as cluster:
            _settle(cluster, history)
            for name in _all_spaces():
                history.views[name] = list(views.differences(cluster, name))
            _examine(cluster, history)


def _settle(cluster: Cluster, history: History) -> None:
    """Processors alone have to finish what is left. If they do not, the checker will say so."""
    with suppress(TimeoutError):
        wait_until(
            lambda: all(views.caught_up(cluster, name) for name in _all_spaces()), "the views"
        )
        logged = sum(
            isinstance(event, events.Repaired)
            for name in _all_spaces()
            for data in cluster.storage(name).log.read(0)
            for event in codec.decode_entry(data).events
        )
        wait_until(lambda: len({each.id for each in history.deliveries}) >= logged, "deliveries")


def _examine(cluster: Cluster, history: History) -> None:
    """Through a new gateway, which knows only what Kafka and Cassandra have kept."""
    token = Tokens(cluster.registry).issue(spaces=None).secret
    with running(cluster) as url, rescind.open(url, token=token) as ledger:
        for name in spaces():
            history.facts += clients.facts(ledger.space(name))
        episodes.look_again(ledger, history)
    for name in _all_spaces():
        with open_space(cluster, name, fence=False) as engine:
            history.audits[name] = [found.message for found in audit(engine).violations]


@contextmanager
def _subscribed(rig: Rig, history: History) -> Iterator[None]:
    stop = threading.Event()

    def listen() -> None:
        with RevocationFeed(rig.settings, "chaos") as feed:
            while not stop.is_set():
                with suppress(rescind.Unavailable):
                    if news := feed.poll(0.5):
                        place, now = (news.seq, news.index), time.monotonic()
                        delivery = Delivery(news.space, place, news.id, news.roots, now)
                        history.deliveries.append(delivery)

    thread = threading.Thread(target=listen, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
