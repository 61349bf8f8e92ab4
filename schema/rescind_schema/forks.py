"""Keeping a forked child away from its parent's sockets, locks and threads."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, when it first asks. Threads may share it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_pid: dict[int, T] = {}
        #: Kept and never used, since collecting a value could close what the parent still needs.
        self._inherited: list[T] = []

    def get(self) -> T:
        """This process's value."""
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._make())
            # An ancestor's id may be given out again.
            for ancestor in self._by_pid.keys() - {pid}:
                if (value := self._by_pid.pop(ancestor, None)) is not None:
                    self._inherited.append(value)
        return self._by_pid[pid]
