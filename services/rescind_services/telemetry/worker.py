"""A replay worker's metrics and probes."""

import time
from collections.abc import Callable

from prometheus_client import Counter

from rescind_schema.api.records import Revocation
from rescind_schema.errors import Unavailable
from rescind_services.replay.following import Feed
from rescind_services.replay.worker import Outcome
from rescind_services.telemetry.exposition import new_registry

#: A worker that has neither asked for work nor finished any for this long is taken to be stuck.
#: One long session on a CPU can take many minutes.
STUCK_SECONDS = 1800.0


class WorkerWatch:
    """Live while its loop turns, and ready once its model is loaded and the ledger answers."""

    def __init__(self, feed: Feed) -> None:
        self.registry = new_registry()
        self._feed = feed
        self._rebuilds = Counter(
            "rescind_rebuilds",
            "Sessions and memories that this worker took up, by what came of it.",
            ["outcome"],
            registry=self.registry,
        )
        self._tokens = Counter(
            "rescind_replay_tokens",
            "Tokens of rebuilt sessions, reused from a cache or recomputed.",
            ["how"],
            registry=self.registry,
        )
        for outcome in ("rebuilt", "put_off", "failed"):
            self._rebuilds.labels(outcome)
        self._turned = time.monotonic()
        self._ready = False

    @property
    def probes(self) -> dict[str, Callable[[], bool]]:
        return {
            "/healthz": lambda: time.monotonic() - self._turned < STUCK_SECONDS,
            "/readyz": lambda: self._ready,
        }

    def poll(self, timeout: float | None = 0.0) -> Revocation | None:
        self._turned = time.monotonic()
        try:
            news = self._feed.poll(timeout)
        except Unavailable:
            self._ready = False
            raise
        self._ready = True
        return news

    def note(self, outcome: Outcome) -> Outcome:
        self._turned, self._ready = time.monotonic(), True
        self._rebuilds.labels(_verdict(outcome)).inc()
        if made := outcome.certificate:
            self._tokens.labels("reused").inc(made.tokens_reused)
            self._tokens.labels("recomputed").inc(made.tokens_recomputed)
        return outcome


def _verdict(outcome: Outcome) -> str:
    return "put_off" if outcome.retry else "failed" if outcome.failure else "rebuilt"
