"""The spaces that a gateway has open. It owns no data, so closing one loses nothing."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rescind_services.gateway.refusal import Refusal
from rescind_streams.service import Service


@dataclass(slots=True)
class _Open:
    service: Service
    users: int = 0
    last_used: float = 0.0


class OpenSpaces:
    """At most `most`; the one unused for longest makes way. Threads may share it."""

    def __init__(self, open_space: Callable[[str], Service], most: int) -> None:
        self._open_space, self._most = open_space, most
        self._spaces: OrderedDict[str, _Open] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._spaces)

    @contextmanager
    def using(self, space: str) -> Iterator[Service]:
        displaced = None
        with self._lock:
            if space not in self._spaces:
                if len(self._spaces) >= self._most:
                    displaced = self._spaces.pop(self._least_used())
                self._spaces[space] = _Open(self._open_space(space))
            held = self._spaces[space]
            self._spaces.move_to_end(space)
            held.users += 1
        try:
            if displaced:
                displaced.service.engine.close()
            yield held.service
        finally:
            with self._lock:
                held.users -= 1
                held.last_used = time.monotonic()

    def close_idle(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        with self._lock:
            idle = [n for n, h in self._spaces.items() if not h.users and h.last_used <= since]
            closing = [self._spaces.pop(name) for name in idle]
        for held in closing:
            held.service.engine.close()

    def _least_used(self) -> str:
        for name, held in self._spaces.items():
            if not held.users:
                return name
        raise Refusal("overloaded", "every space that the gateway can hold is in use; try again")
