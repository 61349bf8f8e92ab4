"""Following a ledger's events or revocations, from where a group stopped."""

import time
from collections import deque
from collections.abc import Iterator
from types import TracebackType
from typing import Generic, Self, TypeVar, cast

from rescind.channel import Backend, Channel
from rescind_schema import queries
from rescind_schema.records import Event, Revocation
from rescind_schema.requests import build

M = TypeVar("M", Event, Revocation)

#: One wait, and so how late a subscription notices a new space or its own closing.
WAIT_SECONDS = 1.0


class Subscription(Iterator[M], Generic[M]):
    """Delivers at least once, in order within a space.

    A message counts as dealt with once the next is asked for, or the subscription is closed
    without an error. Members of one group that run at the same time may each get a message.
    """

    def __init__(
        self,
        backend: Backend,
        topic: str,
        group: str | None,
        spaces: list[str] | None,
        timeout: float | None,
    ) -> None:
        build(queries.Bookmark, {"topic": topic, "group": "any" if group is None else group})
        self._backend, self._topic, self._group = backend, topic, group
        self._spaces, self._timeout = spaces, timeout
        #: For each space: the last entry fetched, and the last message that the group dealt with.
        self._fetched: dict[str, int] = {}
        self._resumed_at: dict[str, tuple[int, int]] = {}
        self._ready: deque[M] = deque()
        self._delivered: M | None = None
        self._closed = False

    def poll(self, timeout: float | None = 0.0) -> M | None:
        """The next message, or None if none comes within `timeout` seconds."""
        self._acknowledge()
        deadline = None if timeout is None else time.monotonic() + timeout
        moved = True
        while not self._closed:
            advanced = moved and not self._ready and self._fetch()
            if self._ready:
                self._delivered = self._ready.popleft()
                return self._delivered
            if not advanced:
                left = WAIT_SECONDS if deadline is None else deadline - time.monotonic()
                if left <= 0:
                    break
                moved = self._backend.wait(
                    self._fetched, others=self._spaces is None, seconds=min(left, WAIT_SECONDS)
                )
        return None

    def close(self) -> None:
        self._closed = True
        self._acknowledge()

    def _fetch(self) -> bool:
        advanced = False
        for space in self._backend.spaces() if self._spaces is None else self._spaces:
            channel = Channel(self._backend, space)
            if space not in self._fetched:
                self._resumed_at[space] = self._bookmark(channel, None) if self._group else (0, 0)
                self._fetched[space] = max(self._resumed_at[space][0] - 1, 0)
            after = self._fetched[space]
            page = (
                channel.send(queries.ListEvents, after=after)
                if self._topic == "events"
                else channel.send(queries.ListRevocations, after=after)
            )
            fetched = cast(list[M], page.items)
            self._ready += [m for m in fetched if (m.seq, m.index) > self._resumed_at[space]]
            self._fetched[space] = page.cursor or after
            advanced |= self._fetched[space] > after
        return advanced

    def _acknowledge(self) -> None:
        if self._group and (message := self._delivered):
            self._bookmark(Channel(self._backend, message.space), (message.seq, message.index))
        self._delivered = None

    def _bookmark(self, channel: Channel, move_to: tuple[int, int] | None) -> tuple[int, int]:
        return channel.send(queries.Bookmark, topic=self._topic, group=self._group, move_to=move_to)

    def __next__(self) -> M:
        if (message := self.poll(self._timeout)) is None:
            raise StopIteration
        return message

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._delivered = None
        self.close()
