"""The time at which a space's next entry is decided.

It is the later of the clock and the last entry's time, so that writers whose clocks differ a
little agree on what has expired. But then one entry from a clock that is far ahead would stop the
space's time until that date. So when the last entry is far ahead, somebody's clock is wrong, and
the log says whose. A fast clock left a leap between two entries that is as long as its lead, and
ours is followed. A slow clock finds no such leap, and the log's time stands.
"""

import time
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from rescind_schema.stored import codec
from rescind_schema.stored.codec import Head
from rescind_streams.ports import Log

#: Clocks may differ by this many microseconds. The log's time never goes back by less.
SKEW = 60_000_000


def wall_clock() -> int:
    return time.time_ns() // 1000


class Gap(NamedTuple):
    """The times of entry `seq` and of the one before it, which is 0 for the first."""

    seq: int = 0
    before: int = 0
    after: int = 0


def gap_around(log: Log, head: Head, moment: int) -> Gap:
    """Where the log's time passed `moment`, which is earlier than the head's."""

    def time_of(seq: int) -> int:
        return codec.decode_entry(next(log.read(seq - 1))).time if seq else 0

    # From the end, since an earlier leap may have been taken back already.
    span = 1
    while span < head.seq and time_of(head.seq - span) > moment:
        span *= 2
    seq = bisect_right(range(head.seq), moment, lo=max(head.seq - span, 1), key=time_of)
    return Gap(seq, time_of(seq - 1), time_of(seq))


class SpaceClock:
    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._gap = Gap()

    def now(self, log: Log, head: Head) -> int:
        ours = self._clock()
        if (lead := head.time - ours) > SKEW:
            if not self._gap.before <= ours < self._gap.after:
                self._gap = gap_around(log, head, ours)
            if self._gap.after - self._gap.before >= lead:
                return ours
        return max(ours, head.time)
