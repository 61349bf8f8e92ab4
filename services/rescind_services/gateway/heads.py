"""Where each space's log ends, looked up once for all who wait on it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager

#: How late a subscriber can learn of a write that went through another process.
LOOK_SECONDS = 0.1


class Heads:
    """Only the event loop's thread uses it."""

    def __init__(self, look: Callable[[str], Awaitable[int]]) -> None:
        self._look = look
        self._seen: dict[str, tuple[float, asyncio.Future[int]]] = {}
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    async def of(self, space: str) -> int:
        """The last sequence number of a space that is being watched."""
        when, look = self._seen.get(space, (0.0, None))
        if look is None or (look.done() and time.monotonic() - when >= LOOK_SECONDS):
            look = asyncio.ensure_future(self._look(space))
            self._seen[space] = time.monotonic(), look
        return await asyncio.shield(look)

    def moved(self, space: str) -> None:
        """This gateway may have written to the space, so its watchers need not wait to look."""
        self._seen.pop(space, None)
        for woken in self._watchers.get(space, ()):
            woken.set()

    @contextmanager
    def watching(self, spaces: Collection[str]) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        for space in spaces:
            self._watchers[space].add(woken)
        try:
            yield woken
        finally:
            for space in spaces:
                self._watchers[space].discard(woken)
                if not self._watchers[space]:
                    del self._watchers[space]
                    self._seen.pop(space, None)
