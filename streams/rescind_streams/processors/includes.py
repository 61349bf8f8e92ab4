"""Bringing idle spaces along when something is taken back in a space that they include.

Nothing is stored of how far this has come. A processor that starts visits every including space,
and a visit that finds a space level writes nothing.
"""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from rescind_schema.errors import Error
from rescind_streams import deletion, register
from rescind_streams.engine.fence import open_space
from rescind_streams.includes.sources import Neighbours
from rescind_streams.ports import Site
from rescind_streams.service import Service

logger = logging.getLogger(__name__)

#: A visit mostly waits for the servers.
_VISITS_AT_ONCE = 8
_REST_SECONDS = 2.0


class Visitor:
    def __init__(self, site: Site, is_ours: Callable[[str], bool]) -> None:
        """Spaces that are not `ours` are visited later, in case their own processor has died."""
        self._site, self._is_ours = site, is_ours
        self.neighbours = Neighbours(site.registry, self.using, attended=True)
        #: The sources are kept open, and the including spaces are not.
        self._sources: dict[str, Service] = {}
        #: By source, its last entry that has been looked at.
        self._seen: dict[str, int] = {}
        #: The spaces that have yet to follow, each with since when it may be tried.
        self._due: dict[str, float] = {}

    @contextmanager
    def using(self, space: str) -> Iterator[Service]:
        if source := self._sources.get(space):
            yield source
            return
        with open_space(self._site, space) as engine:
            yield Service(engine, neighbours=self.neighbours)

    def attend(self) -> int:
        """Returns how many spaces could not be brought along."""
        failures = 0
        try:
            sources = register.sources(registry := self._site.registry)
            deleted = set(deletion.names(registry) if sources else ())
        except Error:
            return 0  # The processor's own watch reports an outage.
        for source in sources:
            if source in deleted:
                self._sources.pop(source, None)
                continue
            failures += not _attempt(self._look_at, source)
        due = [space for space, since in self._due.items() if self._has_waited(space, since)]
        with ThreadPoolExecutor(_VISITS_AT_ONCE) as pool:
            for space, done in zip(due, pool.map(partial(_attempt, self._visit), due), strict=True):
                if done:
                    del self._due[space]
                else:
                    failures, self._due[space] = failures + 1, time.monotonic() + _REST_SECONDS
        return failures

    def _has_waited(self, space: str, since: float) -> bool:
        return time.monotonic() >= since + (0 if self._is_ours(space) else _REST_SECONDS)

    def _look_at(self, name: str) -> None:
        if name not in self._sources:
            self._sources[name] = Service(open_space(self._site, name), neighbours=self.neighbours)
        end = self._sources[name].engine.read(lambda now: now.store.head.seq)
        seen = self._seen.get(name)
        changes = None if seen is None else self.neighbours.source(name).changes(seen, end)
        if changes is None or changes.repaired:
            for space in register.followers(self._site.registry, name):
                self._due.setdefault(space, time.monotonic())
        self._seen[name] = end

    def _visit(self, space: str) -> None:
        with self.using(space) as service:
            service.follow()


def _attempt(work: Callable[[str], None], space: str) -> bool:
    try:
        with suppress(deletion.Deleted):
            work(space)
    except Exception as error:
        unexpected = not isinstance(error, Error)
        logger.error("the includes of %s wait: %s", space, error, exc_info=unexpected)
        return False
    return True
