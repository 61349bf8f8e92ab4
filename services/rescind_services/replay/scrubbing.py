"""Keeps every resident cache to a prefix of what its session may still be shown."""

import logging
import threading
from collections import defaultdict
from contextlib import suppress
from itertools import starmap

import rescind
from rescind._handles.rebuilding import Rebuilding
from rescind._handles.subscription import Subscription
from rescind_schema.api.changes import Change
from rescind_schema.messages.summaries import window
from rescind_services.replay.backend import Backend, DeviceFault, Fate, Request, SessionKey
from rescind_services.replay.framing import Framing
from rescind_services.replay.transcript import as_chat

#: How long a cache can outlive a revocation or an erasure, not counting a pass under way.
WATCH_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Scrubber:
    """Hears every revocation, in no group: the worker that rebuilds may not hold the cache."""

    def __init__(self, ledger: rescind.Ledger, backend: Backend, framing: Framing) -> None:
        self._ledger, self._backend, self._framing = ledger, backend, framing
        #: The plan that each rebuild under way follows. It is removed once it is out of date.
        self._plans: dict[SessionKey, str] = {}
        #: Caches that could not be cropped, because their server did not answer.
        self._owed: set[SessionKey] = set()
        self._lock = threading.Lock()
        self._feeds: dict[str, Subscription[Change]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="rescind-scrubber", daemon=True)
        self._thread.start()

    def begin(self, key: SessionKey, rebuilding: Rebuilding, framing: Framing) -> Fate | None:
        """Crop a cache for a rebuild, and leave it alone for as long as the plan `holds`."""
        kept = framing.request(key, window(rebuilding.kept), rebuilding.kept)
        with self._lock:
            self._plans[key] = rebuilding.version
            return self._backend.retain(key, kept.messages, kept.tools)

    def holds(self, key: SessionKey, rebuilding: Rebuilding) -> bool:
        """Whether nothing has been heard that puts the rebuild's plan out of date."""
        return self._plans.get(key) == rebuilding.version

    def end(self, key: SessionKey) -> None:
        """Crop a cache to what its rebuild committed, if it did."""
        with self._lock:
            self._plans.pop(key, None)
            self._crop(key, self._clean(key)[0])

    def verify(self, key: SessionKey, asked: Request) -> None:
        """Crop a cache to its session's clean turns, unless those are just what it was shown."""
        clean, _ = self._clean(key)
        if as_chat(clean.messages, images=True) != as_chat(asked.messages, images=True):
            self._crop(key, clean)

    def close(self) -> None:
        """Stop listening."""
        self._stop.set()
        self._thread.join()

    def _scrub(self, key: SessionKey) -> None:
        with self._lock:
            clean, version = self._clean(key)
            if version is None or version != self._plans.get(key):
                self._plans.pop(key, None)
                self._crop(key, clean)

    def _clean(self, key: SessionKey) -> tuple[Request, str | None]:
        """A session's prompt up to the first tainted turn, and then the version of its plan."""
        try:
            chat = self._ledger.space(key.space).session(key.id)
            # Another session may have been given this one's id as its name.
            if chat.id == key.id:
                plan = chat.rebuilding()
                turns = plan.kept if plan else [turn.message or {} for turn in chat.turns()]
                if plan or not chat.tainted:
                    clean = self._framing.of(chat.setups()).request(key, window(turns), turns)
                    return clean, plan.version if plan else None
        except rescind.Error as error:
            _log.info("dropping the cache of %s: %s", key.id, type(error).__name__)
        return Request([]), None

    def _crop(self, key: SessionKey, clean: Request) -> None:
        try:
            self._backend.retain(key, clean.messages, clean.tools)
            self._owed.discard(key)
        except rescind.Error as error:
            _log.warning("could not crop the cache of %s yet: %s", key.id, error)
            self._owed.add(key)

    def _watch(self) -> None:
        with suppress(DeviceFault):
            while not self._stop.wait(WATCH_SECONDS):
                due, by_space = self._owed.copy(), defaultdict(list)
                for key in self._backend.resident():
                    by_space[key.space].append(key)
                for key in due.union(*starmap(self._reached, by_space.items())):
                    self._scrub(key)

    def _reached(self, space: str, keys: list[SessionKey]) -> list[SessionKey]:
        named: set[str] = set()
        try:
            if space not in self._feeds:
                self._feeds[space] = self._ledger.subscribe("changes", spaces=[space])
            while change := self._feeds[space].poll():
                if change.type in ("erased", "space_deleted"):
                    named.update(key.id for key in keys)
                elif change.type == "session_tainted":
                    named.update(change.ids)
        except rescind.Error:
            # A worker that cannot hear of an erasure may keep nothing; `_clean` will fail too.
            return keys
        # A session that became resident meanwhile may have been named by what was just read.
        now = {key for key in self._backend.resident() if key.space == space} if named else set()
        return [key for key in now if key.id in named or key not in keys]
