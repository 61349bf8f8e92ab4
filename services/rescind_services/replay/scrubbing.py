"""Keeps every resident cache to a prefix of what its session may still be shown."""

import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import rescind
from rescind.compaction import window
from rescind.rebuilding import Rebuilding
from rescind.subscription import Subscription
from rescind_schema.messages import Message
from rescind_schema.records import Revocation
from rescind_schema.words import Cause
from rescind_services.replay.backend import Backend, SessionKey

#: How long a cache can outlive a revocation or an erasure, not counting a pass under way.
WATCH_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Scrubber:
    """Hears every revocation, in no group: the worker that rebuilds may not hold the cache."""

    def __init__(
        self, ledger: rescind.Ledger, backend: Backend, tools: Sequence[dict[str, Any]]
    ) -> None:
        self._ledger, self._backend, self._tools = ledger, backend, tools
        #: The plan that each rebuild under way follows. It is removed once it is out of date.
        self._plans: dict[SessionKey, str] = {}
        self._lock = threading.Lock()
        self._feeds: dict[str, Subscription[Revocation]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="rescind-scrubber", daemon=True)
        self._thread.start()

    def begin(self, key: SessionKey, rebuilding: Rebuilding) -> None:
        """Crop a cache for a rebuild, and leave it alone for as long as the plan `holds`."""
        with self._lock:
            self._plans[key] = rebuilding.version
            self._crop(key, rebuilding.kept)

    def holds(self, key: SessionKey, rebuilding: Rebuilding) -> bool:
        return self._plans.get(key) == rebuilding.version

    def end(self, key: SessionKey) -> None:
        with self._lock:
            self._plans.pop(key, None)
            self._crop(key, self._clean(key)[0])

    def verify(self, key: SessionKey, shown: Sequence[Message]) -> None:
        """Crop a cache to its session's clean turns, unless those are just what it was shown."""
        clean, _ = self._clean(key)
        if window(clean) != list(shown):
            self._crop(key, clean)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _scrub(self, key: SessionKey) -> None:
        with self._lock:
            clean, version = self._clean(key)
            if version is None or version != self._plans.get(key):
                self._plans.pop(key, None)
                self._crop(key, clean)

    def _clean(self, key: SessionKey) -> tuple[list[Message], str | None]:
        """A session's turns up to the first tainted one, and then the version of its plan."""
        try:
            chat = self._ledger.space(key.space).session(key.id)
            # Another session may have been given this one's id as its name.
            if chat.id == key.id:
                plan = chat.rebuilding()
                return (plan.kept, plan.version) if plan else (chat.messages(), None)
        except rescind.Error as error:
            _log.info("dropping the cache of %s: %s", key.id, type(error).__name__)
        return [], None

    def _crop(self, key: SessionKey, clean: Sequence[Message]) -> None:
        self._backend.retain(key, window(clean), self._tools)

    def _watch(self) -> None:
        while not self._stop.wait(WATCH_SECONDS):
            by_space = defaultdict(list)
            for key in self._backend.resident():
                by_space[key.space].append(key)
            for space, keys in by_space.items():
                for key in self._reached(space, keys):
                    self._scrub(key)

    def _reached(self, space: str, keys: list[SessionKey]) -> list[SessionKey]:
        named: set[str] = set()
        try:
            if space not in self._feeds:
                self._feeds[space] = self._ledger.subscribe("revocations", spaces=[space])
            while revocation := self._feeds[space].poll():
                if revocation.truncated or revocation.cause is Cause.ERASED:
                    named.update(key.id for key in keys)
                named.update(revocation.sessions)
        except rescind.Error:
            # A worker that cannot hear of an erasure may keep nothing; `_clean` will fail too.
            return keys
        # A session that became resident meanwhile may have been named by what was just read.
        now = {key for key in self._backend.resident() if key.space == space} if named else set()
        return [key for key in now if key.id in named or key not in keys]
