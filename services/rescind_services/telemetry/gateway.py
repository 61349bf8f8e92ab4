"""A gateway's metrics. Only the gauges of what waits for an operator are labelled by space."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from msgspec import json
from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rescind_schema.api import wire
from rescind_schema.errors import Error
from rescind_schema.stored import events, rows
from rescind_schema.stored.vocabulary import Reason
from rescind_services.gateway.app import space_of
from rescind_services.gateway.gateway import TOKEN, Gateway
from rescind_services.gateway.problems import FAILURE
from rescind_services.telemetry.backlog import Backlog, backlog
from rescind_services.telemetry.exposition import new_registry
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Storage
from rescind_streams.rules.draft import Draft
from rescind_streams.state.tables import Tables

T = TypeVar("T")

#: From a local disk's sync to a call's deadline.
_CALL_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
#: A rebuild waits for a model, and perhaps for a worker to start.
_REBUILD_BUCKETS = (0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
#: About as often as Prometheus scrapes.
_SURVEY_SECONDS = 15.0
_MICROSECONDS = 1e6

_log = logging.getLogger(__name__)


class GatewayMetrics:
    def __init__(self) -> None:
        self.registry = registry = new_registry()
        self.requests = Counter(
            "rescind_requests",
            "Requests answered, by operation and by 'ok' or the type of problem.",
            ["operation", "outcome"],
            registry=registry,
        )
        self.request_seconds = Histogram(
            "rescind_request_seconds",
            "Time until an answer begins.",
            ["operation"],
            buckets=_CALL_BUCKETS,
            registry=registry,
        )
        self.refusals = Counter(
            "rescind_refusals",
            "Commits rejected and actions blocked, by reason.",
            ["reason"],
            registry=registry,
        )
        self.commit_seconds = Histogram(
            "rescind_commit_seconds",
            "Time until a write is durable, with its wait for a turn and any races that it lost.",
            buckets=_CALL_BUCKETS,
            registry=registry,
        )
        self.lost_appends = Counter(
            "rescind_lost_appends",
            "Entries that lost a race to another writer and were decided again.",
            registry=registry,
        )
        self.rebuild_seconds = Histogram(
            "rescind_rebuild_seconds",
            "Time from the last revocation that tainted a session to its rebuild.",
            buckets=_REBUILD_BUCKETS,
            registry=registry,
        )
        # A series that is born at 1 shows no increase, so those that alerts read start at 0.
        for reason in Reason:
            self.refusals.labels(reason.value)
        self.corruptions = Counter(
            "rescind_corruptions",
            "Requests that met stored data which does not verify.",
            registry=registry,
        )
        self._engines: dict[str, _MeteredEngine] = {}
        self._opening = threading.Lock()
        registry.register(self)

    def engine(self, space: str, storage: Storage) -> Engine:
        with self._opening:
            engine = self._engines[space] = _MeteredEngine(space, storage, self)
        return engine

    def forget(self, engine: Engine) -> None:
        with self._opening:
            # The space may have been opened again while this one was closing.
            if self._engines.get(engine.space) is engine:
                del self._engines[engine.space]

    def survey(self) -> None:
        for engine in list(self._engines.values()):
            engine.survey()

    @contextmanager
    def watching(self, gateway: Gateway) -> Iterator[None]:
        """Surveys have a thread of their own, so that a scrape never waits for storage."""
        gauges: list[tuple[str, str, Callable[[], float]]] = [
            ("requests_in_progress", "Requests being worked on.", lambda: gateway.requests.used),
            ("requests_allowed", "The most at once.", lambda: gateway.capacity.requests),
            ("streams_open", "Event streams and waits.", lambda: gateway.streams.used),
            ("spaces_open", "Spaces held open.", lambda: len(gateway.spaces)),
            ("spaces_bytes", "Their memory, as estimated.", lambda: gateway.spaces.weight),
            ("spaces_bytes_allowed", "Its budget.", lambda: gateway.capacity.spaces_bytes),
        ]
        for name, meaning, read in gauges:
            Gauge(f"rescind_{name}", meaning, registry=self.registry).set_function(read)
        stop = threading.Event()

        def keep_surveying() -> None:
            while not stop.wait(_SURVEY_SECONDS):
                self.survey()

        threading.Thread(target=keep_surveying, name="survey", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def metered(scope: Scope, receive: Receive, send: Send) -> None:
            started, problem_follows = time.perf_counter(), False

            async def noting(message: Message) -> None:
                nonlocal problem_follows
                if message["type"] == "http.response.start":
                    problem_follows = (b"content-type", wire.PROBLEM.encode()) in message["headers"]
                    if not problem_follows:
                        self._answered(scope, started, None)
                elif problem_follows:
                    problem_follows = False
                    self._answered(scope, started, json.decode(message["body"], type=wire.Problem))
                await send(message)

            await app(scope, receive, noting if scope["type"] == "http" else send)

        return metered

    def collect(self) -> Iterator[GaugeMetricFamily]:
        count = GaugeMetricFamily(
            "rescind_pending",
            "What waits for an operator or a worker, in the spaces held open.",
            labels=["space", "kind"],
        )
        age = GaugeMetricFamily(
            "rescind_pending_oldest_seconds",
            "How long the oldest of them has waited.",
            labels=["space", "kind"],
        )
        for engine in list(self._engines.values()):
            for kind, (number, oldest) in engine.backlog.items():
                count.add_metric([engine.space, kind], number)
                age.add_metric([engine.space, kind], time.time() - oldest / _MICROSECONDS)
        yield count
        yield age

    def _answered(self, scope: Scope, started: float, problem: wire.Problem | None) -> None:
        if scope["path"] in ("/healthz", "/readyz"):
            return
        # The route's name and never the path, which the caller chooses.
        operation = getattr(scope.get("route"), "name", None) or "unknown"
        self.requests.labels(operation, problem.name if problem else "ok").inc()
        self.request_seconds.labels(operation).observe(time.perf_counter() - started)
        if problem and problem.reason:
            self.refusals.labels(problem.reason.value).inc()
        if problem and problem.status >= 500:
            self.corruptions.inc(problem.name == "corrupt")
            # These details come from storage or from the gateway, and quote no content.
            space, cause = space_of(scope), scope.get(FAILURE) or problem.detail
            fields = {"space": space, "operation": operation, "problem": problem.name}
            fields |= {"cause": cause, "token": scope.get(TOKEN)}
            _log.warning(
                "%s in space %s failed: %s", operation, space, cause, extra={"fields": fields}
            )


class _MeteredEngine(Engine):
    def __init__(self, space: str, storage: Storage, metrics: GatewayMetrics) -> None:
        super().__init__(space, storage)
        self._metrics = metrics
        self.backlog: Backlog = {}
        self._closed = False
        self._losses_counted = 0
        self._counting, self._closing = threading.Lock(), threading.Lock()

    def write(self, work: Callable[[Draft], T]) -> T:
        def noting(draft: Draft) -> tuple[T, list[float]]:
            first = len(draft.events)
            return work(draft), list(_rebuild_delays(draft, draft.events[first:]))

        started = time.perf_counter()
        try:
            result, delays = super().write(noting)
        finally:
            with self._counting:
                counted, self._losses_counted = self._losses_counted, self.lost_appends
                self._metrics.lost_appends.inc(self._losses_counted - counted)
        self._metrics.commit_seconds.observe(time.perf_counter() - started)
        for delay in delays:
            self._metrics.rebuild_seconds.observe(delay)
        return result

    def survey(self) -> None:
        # Keep the last figures during an outage, which has alerts of its own.
        with self._closing, suppress(Error):
            self.backlog = {} if self._closed else self.read(backlog)

    def close(self) -> None:
        with self._closing:
            self._closed = True
        self._metrics.forget(self)
        super().close()


def _rebuild_delays(draft: Draft, happened: list[events.Event]) -> Iterator[float]:
    for event in happened:
        if isinstance(event, events.SessionRebuilt):
            before = Tables(draft.store).find(rows.Session, event.row.session)
            if before and before.tainted_by:
                yield (draft.now - draft.need(rows.Cascade, before.tainted_by).time) / _MICROSECONDS
