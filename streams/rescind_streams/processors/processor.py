"""One process's share of the log: its lanes, its repairs, and how it is faring."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from rescind_schema.errors import Error
from rescind_schema.stored import events
from rescind_schema.stored.codec import Entry
from rescind_streams.cluster import Cluster, clients
from rescind_streams.cluster.topic import Message
from rescind_streams.engine.clock import wall_clock
from rescind_streams.processors.includes import Visitor
from rescind_streams.processors.lane import Lane
from rescind_streams.processors.projector import Projector
from rescind_streams.processors.publisher import Publisher
from rescind_streams.processors.repairs import Repairer, aging, stalled

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
#: Every call to a server times out long before this, so a batch that takes longer is stuck.
_STUCK_SECONDS = 300.0
_STOP_SECONDS = 10.0
#: Cascades whose beginnings are remembered, in order to time them.
_TIMED_CASCADES = 10_000
_REPAIR_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Processor:
    def __init__(self, cluster: Cluster, registry: CollectorRegistry) -> None:
        self._cluster, self._publisher = cluster, Publisher(cluster.settings)
        #: Replaced, never changed, so that other threads may go through it.
        self._lanes: dict[int, Lane] = {}
        self._assigned = self._reaches_servers = False
        self._ends: dict[int, int] = {}
        self._began: dict[tuple[str, int], int] = {}
        self._timing = threading.Lock()
        Gauge(
            "rescind_processor_lag_entries",
            "Records of this processor's partitions that are not in the views yet.",
            registry=registry,
        ).set_function(self._lag)
        Gauge(
            "rescind_processor_partitions", "Partitions that it works on.", registry=registry
        ).set_function(lambda: len(self._lanes))
        self._failures = Counter(
            "rescind_processor_failures", "Batches and repairs to be retried.", registry=registry
        )
        self._repair_seconds = Histogram(
            "rescind_repair_seconds",
            "From a revocation to the publishing of its finished repair.",
            buckets=_REPAIR_BUCKETS,
            registry=registry,
        )
        self._stopped = threading.Event()
        # Apart, so that a round of the spaces with a retention policy delays no repair.
        visitor = Visitor(cluster, lambda space: cluster.partition(space) in self._lanes)
        repairers = (Repairer(visitor.using, needs) for needs in (stalled, aging))
        rounds: list[Callable[[], None]] = [partial(self._repair, each) for each in repairers]
        rounds.append(lambda: self._failures.inc(visitor.attend()))
        self._threads = [self._every_tick(self._watch), *map(self._every_tick, rounds)]

    def assign(self, partitions: Iterable[int]) -> None:
        before = self._lanes
        # A topic that has grown has partitions which no space uses.
        ours = [number for number in partitions if number < self._cluster.partitions]
        self._lanes = {number: before.get(number) or self._lane(number) for number in ours}
        for number in before.keys() - self._lanes.keys():
            before[number].stop()
        self._assigned = True
        logger.info("working on partitions %s", sorted(ours))

    def offer(self, partition: int, message: Message) -> None:
        if lane := self._lanes.get(partition):
            lane.offer(message)

    def alive(self) -> bool:
        """False only for what a restart would mend. An outage of the servers is not that."""
        began = filter(None, (lane.busy_since for lane in self._lanes.values()))
        stuck = any(time.monotonic() - since > _STUCK_SECONDS for since in began)
        return not stuck and all(thread.is_alive() for thread in self._threads)

    def ready(self) -> bool:
        failing = any(lane.failing for lane in self._lanes.values())
        return self._assigned and self._reaches_servers and not failing

    def close(self) -> None:
        self._stopped.set()
        lanes, self._lanes = self._lanes.values(), {}
        deadline = time.monotonic() + _STOP_SECONDS
        for lane in lanes:
            lane.stop()
        for join in (*(lane.join for lane in lanes), *(thread.join for thread in self._threads)):
            join(max(deadline - time.monotonic(), 0))
        self._publisher.close()

    def _lane(self, partition: int) -> Lane:
        start = partial(Projector, self._cluster, partition, self._publisher, self._time)
        return Lane(partition, start, self._failures.inc)

    def _every_tick(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            while not self._stopped.wait(_TICK_SECONDS):
                work()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _watch(self) -> None:
        lanes = self._lanes
        try:
            generation = self._cluster.views.generation()
            # The ends of a tick ago: whatever is newer is most likely on its way through Faust.
            for number, lane in lanes.items():
                lane.expect(self._ends.get(number, 0), generation)
            self._ends = self._cluster.topic.ends(lanes or [0], clients.REQUEST_SECONDS)
        except Error as error:
            if self._reaches_servers:
                logger.error("the servers do not answer: %s", error)
            self._reaches_servers = False
        else:
            self._reaches_servers = True

    def _repair(self, repairer: Repairer) -> None:
        for lane in self._lanes.values():
            if (projector := lane.projector) and not self._stopped.is_set():
                self._failures.inc(repairer.attend(projector.checkpoints.copy()))

    def _lag(self) -> float:
        known = ((n, lane.offset) for n, lane in self._lanes.items() if lane.offset is not None)
        return sum(max(self._ends.get(number, 0) - offset, 0) for number, offset in known)

    def _time(self, entry: Entry) -> None:
        with self._timing:
            for event in entry.events:
                if isinstance(event, events.CascadeBegan):
                    self._began[entry.space, event.row.id] = event.row.time
                    if len(self._began) > _TIMED_CASCADES:
                        del self._began[next(iter(self._began))]
                elif isinstance(event, events.Repaired):
                    began = self._began.pop((entry.space, event.id), entry.time)
                    self._repair_seconds.observe(max(wall_clock() - began, 0) / 1e6)
