"""The spaces that a gateway has open. It owns no data, so closing one loses nothing."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rescind_schema.api.wire import Refusal
from rescind_services.gateway.capacity import Capacity
from rescind_streams.service import Service


@dataclass(slots=True)
class _Open:
    service: Service
    users: int = 0
    last_used: float = 0.0
    weight: int = 0


class OpenSpaces:
    """Bounded in number and in bytes; the one unused for longest makes way. Threads may share it.

    A space is weighed when a request ends, and is never closed under one. So those in use, and
    the last to be used, stay open whatever they weigh.
    """

    def __init__(self, open_space: Callable[[str], Service], capacity: Capacity) -> None:
        self._open_space, self._capacity = open_space, capacity
        self._spaces: OrderedDict[str, _Open] = OrderedDict()
        self._lock = threading.Lock()
        self.weight = 0

    def __len__(self) -> int:
        return len(self._spaces)

    @contextmanager
    def using(self, space: str) -> Iterator[Service]:
        displaced = []
        with self._lock:
            if space not in self._spaces:
                if len(self._spaces) >= self._capacity.spaces:
                    displaced.append(self._drop(self._least_used()))
                self._spaces[space] = _Open(self._open_space(space))
            held = self._spaces[space]
            self._spaces.move_to_end(space)
            held.users += 1
        try:
            _close(displaced)
            yield held.service
        finally:
            with self._lock:
                held.users -= 1
                held.last_used = time.monotonic()
                before, held.weight = held.weight, held.service.weight
                self.weight += held.weight - before
                shed = list(self._shed(but=space))
            _close(shed)

    def discard(self, space: str) -> None:
        """Free the memory of a space that was deleted, unless a request is still using it."""
        with self._lock:
            closing = [self._drop(space)] if space in self._unused() else []
        _close(closing)

    def close_idle(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        with self._lock:
            idle = [name for name in self._unused() if self._spaces[name].last_used <= since]
            closing = list(map(self._drop, idle))
        _close(closing)

    def _shed(self, but: str) -> Iterator[Service]:
        while self.weight > self._capacity.spaces_bytes:
            if (unused := next((name for name in self._unused() if name != but), None)) is None:
                return
            yield self._drop(unused)

    def _least_used(self) -> str:
        for name in self._unused():
            return name
        raise Refusal("overloaded", "every space that the gateway can hold is in use; try again")

    def _unused(self) -> Iterator[str]:
        return (name for name, held in self._spaces.items() if not held.users)

    def _drop(self, space: str) -> Service:
        held = self._spaces.pop(space)
        self.weight -= held.weight
        return held.service


def _close(services: list[Service]) -> None:
    """Empties the list, so that their memory is free before the next space loads."""
    while services:
        services.pop().engine.close()
