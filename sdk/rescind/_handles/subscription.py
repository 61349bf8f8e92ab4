"""Following one of a ledger's topics, from where a group stopped."""

import os
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, Generic, NamedTuple, Self, TypeVar

from rescind._client.channel import Backend, Channel
from rescind_schema.api import queries
from rescind_schema.api.changes import Change
from rescind_schema.api.records import Event, Page, Revocation
from rescind_schema.api.requests import build
from rescind_schema.errors import Unavailable

M = TypeVar("M", Event, Revocation, Change)

#: One wait, and so how late a subscription notices a new space or its own closing.
WAIT_SECONDS = 1.0


class _Claim(NamedTuple):
    space: str
    renew_at: float


class Subscription(Iterator[M], Generic[M]):
    """An iterator over a topic's messages. `ledger.subscribe` returns one.

    Each message is delivered at least once, and in order within its space. It counts as handled
    once the next is asked for, or the subscription is closed without an error.

    The members of a group share the work: each takes a page of one space's messages at a time. If a
    member dies, or spends over 10 seconds on one message, another may be given the rest of its
    page.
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
        self._member = secrets.token_hex(8)
        #: For each space, the last entry whose messages need no more fetching.
        self._fetched: dict[str, int] = {}
        #: The spaces that another member is at work on, each with the last entry seen there.
        self._taken: dict[str, int] = {}
        #: The spaces left in this round, and those of them that the ledger no longer lists.
        self._round: deque[str] = deque()
        self._unlisted: set[str] | None = None
        self._ready: deque[M] = deque()
        self._claim: _Claim | None = None
        self._delivered: M | None = None
        self._closed = False
        self._process = os.getpid()

    def poll(self, timeout: float | None = 0.0) -> M | None:
        """The next message, or None if none comes in time.

        Args:
            timeout: How many seconds to wait. None waits for ever.
        """
        self._acknowledge()
        self._keep_claim()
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
                    self._fetched | self._taken,
                    others=self._spaces is None,
                    seconds=min(left, WAIT_SECONDS),
                ) or bool(self._taken)
        return None

    def close(self) -> None:
        """Count the last message as handled, and leave the rest to the group."""
        self._closed = True
        self._acknowledge()
        self._ready.clear()
        with suppress(Unavailable):  # The claim runs out by itself.
            self._keep_claim()

    def _fetch(self) -> bool:
        """Go round the spaces until one has messages. False if a whole round found nothing new."""
        # Only a whole round can show that there is nothing new.
        advanced = bool(self._round)
        self._round = self._round or deque(self._all_spaces())
        while self._round and not self._ready:
            advanced |= self._fetch_from(self._round.popleft())
        return advanced

    def _all_spaces(self) -> list[str]:
        if self._spaces is not None:
            return self._spaces
        listed: list[str] = self._backend.spaces()
        if self._unlisted is None:
            self._unlisted = set(self._backend.deleted_spaces() if self._topic == "changes" else ())
        unlisted: set[str] = self._unlisted | (self._fetched.keys() - set(listed))
        self._unlisted = unlisted
        return [*listed, *unlisted]

    def _fetch_from(self, space: str) -> bool:
        if space not in self._fetched:
            self._fetched[space] = max(self._bookmark(space)[0] - 1, 0)
        after = self._fetched[space]
        listing: Any = queries.TOPICS[self._topic]
        page: Page[M] = Channel(self._backend, space).send(listing, after=after)
        messages, end = page.items, page.cursor or after
        self._taken.pop(space, None)
        if messages and self._group:
            claimed = self._take(space)
            done = self._bookmark(space)
            messages = [each for each in messages if (each.seq, each.index) > done]
            end = max(end, done[0] - 1)
            if messages and not claimed:
                self._taken[space] = end
                return False
        self._ready += messages
        self._fetched[space] = end
        if self._unlisted and space in self._unlisted and end > after:
            # It was deleted, and this was its last message.
            self._unlisted.remove(space)
            del self._fetched[space]
        self._keep_claim()
        return end > after

    def _take(self, space: str, *, keep: bool = True) -> bool:
        seconds = queries.CLAIM_SECONDS if keep else 0.0
        renew_at = time.monotonic() + seconds / 3
        claimed = Channel(self._backend, space).send(
            queries.Claim,
            topic=self._topic,
            group=self._group,
            member=self._member,
            seconds=seconds,
        )
        self._claim = _Claim(space, renew_at) if claimed and seconds else None
        return claimed

    def _keep_claim(self) -> None:
        """Hold a space for as long as some of its messages are waiting here, and no longer."""
        if (claim := self._claim) is None:
            return
        if not self._ready:
            self._take(claim.space, keep=False)
        elif time.monotonic() >= claim.renew_at:
            # Whoever had the space in between may have dealt with some.
            done = self._bookmark(claim.space) if self._take(claim.space) else None
            if done is None or done >= (self._ready[0].seq, self._ready[0].index):
                self._put_back(claim.space)
                self._take(claim.space, keep=False)

    def _put_back(self, space: str) -> None:
        if self._ready:
            self._fetched[space] = self._ready[0].seq - 1
        self._ready.clear()
        self._claim = None

    def _acknowledge(self) -> None:
        if self._process != os.getpid():
            # After a fork, the child is a new member, and has none of its parent's claims.
            self._process, self._member = os.getpid(), secrets.token_hex(8)
            self._delivered = None
            if self._claim:
                self._put_back(self._claim.space)
        if message := self._delivered:
            self._bookmark(message.space, (message.seq, message.index))
        self._delivered = None

    def _bookmark(self, space: str, move_to: tuple[int, int] | None = None) -> tuple[int, int]:
        if self._group is None:
            return 0, 0
        return Channel(self._backend, space).send(
            queries.Bookmark, topic=self._topic, group=self._group, move_to=move_to
        )

    def __next__(self) -> M:
        message = self.poll(self._timeout)
        # A member that holds messages may be dead, so iteration does not end before they do.
        while message is None and self._taken and not self._closed:
            message = self.poll(WAIT_SECONDS)
        if message is None:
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
