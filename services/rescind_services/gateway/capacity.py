"""What one gateway takes on at once. Past these it refuses, and nothing waits in a queue."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rescind_schema import limits
from rescind_schema.api.wire import Refusal


@dataclass(frozen=True, slots=True)
class Capacity:
    #: Each request in progress has a thread, so that writers who wait together share an entry.
    requests: int = 256
    #: Spaces held open. On a cluster, each keeps a cache and the log's tail.
    spaces: int = 256
    #: What they may weigh together.
    spaces_bytes: int = 2048 * limits.MIB
    #: Event streams and waits. They hold no thread while they are idle.
    streams: int = 1024
    #: The memory of the requests in progress and their replies, all together.
    requests_bytes: int = 384 * limits.MIB
    #: Exports and imports. Each opens its space a second time.
    transfers: int = 2
    #: A read that has held its space this long is run again on a second opening of the space.
    turn_seconds: float = 1.0
    #: Reads that run in that way.
    long_reads: int = 2
    #: An archive is checked in a temporary file. A larger one is imported where the storage is.
    archive_bytes: int = 1024 * limits.MIB
    #: A client that stalls in the middle of a body gives its place back.
    body_seconds: float = 30.0
    idle_seconds: float = 600.0
    #: For a token with no limits of its own: requests a second, and requests in progress.
    token_rate: float | None = None
    token_requests: int | None = None

    @property
    def requests_a_space(self) -> int:
        """One stuck or noisy space leaves room for the others."""
        return max(self.requests // 2, 1)

    @property
    def requests_a_token(self) -> int:
        """So does one token, over however many spaces."""
        return self.token_requests or max(self.requests * 3 // 4, 1)

    @property
    def streams_a_token(self) -> int:
        return max(self.streams * 3 // 4, 1)


class Quota:
    """So many at once, for each key. Only the event loop's thread uses it."""

    def __init__(self, most: int, problem: str, what: str) -> None:
        self._most, self._problem, self._what = most, problem, what
        self._used: Counter[str] = Counter()

    @property
    def used(self) -> int:
        return self._used.total()

    def take(self, amount: int, key: str = "", most: int | None = None) -> None:
        if self._used[key] + amount > (most or self._most):
            raise Refusal(self._problem, f"{self._what}; nothing was done, so try again shortly")
        self._used[key] += amount

    def give_back(self, amount: int, key: str = "") -> None:
        self._used[key] -= amount
        if not self._used[key]:
            del self._used[key]

    @contextmanager
    def taken(self, key: str = "", most: int | None = None) -> Iterator[None]:
        self.take(1, key, most)
        try:
            yield
        finally:
            self.give_back(1, key)
