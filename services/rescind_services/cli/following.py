"""`rescind replay --follow`: a worker as a service, with its feed, its ports and its log."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import rescind
from rescind_schema.extras import require
from rescind_schema.hosts import split_address, url_of
from rescind_services.cli.invocation import Invocation
from rescind_services.cli.telemetry import announce
from rescind_services.replay.following import Feed, follow
from rescind_services.replay.worker import Outcome, Worker
from rescind_services.telemetry import logs

_TOKEN_VARIABLE = "RESCIND_WORKER_TOKEN"

_log = logging.getLogger(__name__)

Report = Callable[[Outcome], None]


@dataclass(frozen=True)
class Following:
    #: Empty for every space.
    spaces: list[str]
    group: str
    kafka: bool
    listen: str | None
    metrics: str | None

    def run(
        self,
        invocation: Invocation,
        ledger: rescind.Ledger,
        start_worker: Callable[[], Worker],
        show: Report,
    ) -> None:
        """The worker starts last, so that a bad option is refused before a model is loaded."""
        keep = invocation.closing.enter_context
        feed: Feed = ledger.subscribe("revocations", group=self.group, spaces=self.spaces or None)
        if self.kafka:
            feed = keep(_consumer_group(self.group, self.spaces))
        listener = keep(_bind(self.listen)) if self.listen else None
        report = _log_outcome if logs.configured() else show
        worker: Worker | None = None

        def works() -> bool:
            return worker is None or not worker.broken

        if self.metrics:
            feed, report = _metered(invocation, self.metrics, feed, report, works)
        worker = start_worker()
        if listener:
            from rescind_services.replay.live import serving

            keep(serving(worker, os.environ[_TOKEN_VARIABLE], listener))
            announce(f"Serving turns at {url_of(*listener.getsockname()[:2])}/v1")
        announce("Following revocations")
        # A rebuild writes nothing until it commits, so stopping at once loses only time.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for outcome in follow(worker, feed, threading.Event(), self.spaces):
                report(outcome)
        except KeyboardInterrupt:
            announce("Stopping")
            # Leaving by an exception keeps the feed from acknowledging what was still under way.
            sys.exit(0)


def _consumer_group(group: str, spaces: list[str]) -> AbstractContextManager[Feed]:
    require("cluster", "kafka")
    from rescind_streams.cluster.revocations import RevocationFeed
    from rescind_streams.cluster.settings import Brokers

    brokers = Brokers.from_environment()
    # A worker passes over other spaces' messages, so it must not share a group with theirs.
    return RevocationFeed(brokers, ".".join([brokers.namespace, group, *spaces]))


def _bind(address: str) -> socket.socket:
    require("server", "starlette", "uvicorn")
    if not os.environ.get(_TOKEN_VARIABLE):
        raise rescind.Invalid(f"--listen needs a secret for its callers in {_TOKEN_VARIABLE}")
    try:
        host, port = split_address(address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise rescind.Invalid(f"cannot listen on {address}: {error}") from None


def _metered(
    invocation: Invocation, address: str, feed: Feed, report: Report, works: Callable[[], bool]
) -> tuple[Feed, Report]:
    """Serve metrics and probes. Gives a feed and a report that keep them up to date."""
    require("server", "prometheus_client")
    from rescind_services.telemetry.exposition import exposing
    from rescind_services.telemetry.worker import WorkerWatch

    watch = WorkerWatch(feed)

    def while_it_works(probe: Callable[[], bool]) -> Callable[[], bool]:
        return lambda: works() and probe()

    probes = {path: while_it_works(probe) for path, probe in watch.probes.items()}
    invocation.closing.enter_context(exposing(address, watch.registry, probes))
    return watch, lambda outcome: report(watch.note(outcome))


def _log_outcome(outcome: Outcome) -> None:
    """A session's name and the cause of a failure are content; `rescind pending` shows them."""
    level = logging.WARNING if outcome.failure else logging.INFO
    verdict = "not rebuilt" if outcome.failure else "rebuilt"
    _log.log(level, verdict, extra={"fields": {"space": outcome.space, "id": outcome.id}})
