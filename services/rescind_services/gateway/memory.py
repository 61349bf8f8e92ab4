"""The memory that a gateway's requests may take together.

What a request will take is estimated from its JSON, before that is decoded, and a reply is counted
record by record as it is built. A request that does not fit beside the others is refused at once.
The factors are the peaks that `benchmarks.speed.memory` measures, rounded up.
"""

import threading
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from msgspec import json

from rescind_schema import values
from rescind_schema.api.records import Record
from rescind_schema.api.wire import Refusal
from rescind_schema.limits import KIB

#: Each request has this much without asking, so large requests never keep small ones out.
_FREE_BYTES = 256 * KIB
#: Shorter JSON has too few values to matter, and they are not counted.
_SHORT_BYTES = 1 * KIB


class _Cost(NamedTuple):
    """Bytes of memory for each byte of JSON, and for each value in it."""

    ascii: int
    #: One character past Latin-1 can make Python keep its whole string at four bytes each.
    other: int
    value: int

    def of(self, data: bytes | bytearray, count: int) -> int:
        plain = data.isascii() and b"\\u" not in data
        return len(data) * (self.ascii if plain else self.other) + count * self.value


_REQUEST, _REPLY = _Cost(9, 17, 256), _Cost(3, 5, 100)
#: The fields of a record that can be large, and what the others take together.
_unbounded = attrgetter("text", "value", "metadata", "message", "arguments", "result", "exposures")
_RECORD_BYTES = 2 * KIB


class Budget:
    """Threads may share it."""

    def __init__(self, most: int) -> None:
        self.most, self.used = most, 0
        self._lock = threading.Lock()

    def change(self, amount: int) -> None:
        with self._lock:
            if self.used + amount > self.most:
                raise Refusal(
                    "overloaded",
                    "other large requests fill the gateway's memory; nothing was done, so try "
                    "again shortly",
                )
            self.used += amount


class Share:
    """One request's part of the budget. It only grows, until it is closed."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._taken, self._request = budget, 0, 0

    def expect(self, length: int) -> None:
        """A body of this length is on its way."""
        self._hold(length * _REQUEST.ascii)

    def admit(self, body: bytes | bytearray) -> None:
        if (count := _count(body)) > values.REQUEST_VALUES:
            raise Refusal("too-large", str(values.too_many_values("the request")))
        self._request = _REQUEST.of(body, count)
        self._hold(self._request)

    def meter(self) -> Callable[[Record], None]:
        """Counts the records of one try at a reply."""
        size = 0

        def add(record: Record) -> None:
            nonlocal size
            data = json.encode(_unbounded(record))
            size += _RECORD_BYTES + _REPLY.of(data, _count(data))
            if size > self._budget.most:
                raise Refusal(
                    "too-large",
                    "the reply would not fit the gateway's memory; ask for fewer records, or give "
                    "the gateway a larger --requests-mib",
                )
            self._hold(self._request + size)

        return add

    def close(self) -> None:
        self._budget.change(-self._taken)
        self._taken = 0

    def _hold(self, size: int) -> None:
        """A request within the limits is never too heavy: at worst it has the budget to itself."""
        if (more := min(size - _FREE_BYTES, self._budget.most) - self._taken) > 0:
            self._budget.change(more)
            self._taken += more


def _count(data: bytes | bytearray) -> int:
    return values.count_values(data) if len(data) > _SHORT_BYTES else 0
