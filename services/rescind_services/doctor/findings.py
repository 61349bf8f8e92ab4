"""What an examination finds."""

from typing import Literal

from msgspec import Struct

#: Past this, leases and validity end at noticeably different times on different machines.
CLOCK_SECONDS = 2.0


class Finding(Struct, frozen=True):
    #: `fail` stops the ledger from working or can lose data. `warn` is for the operator to weigh.
    level: Literal["ok", "warn", "fail"]
    subject: str
    #: What was seen and, unless it is ok, what to do.
    message: str


def of_clock(whose: str, theirs: float, before: float, after: float) -> Finding:
    """`theirs` was read at some moment between our `before` and `after`."""
    if (skew := max(before - theirs, theirs - after)) <= CLOCK_SECONDS:
        return Finding("ok", "clock", f"agrees with {whose}")
    return Finding("warn", "clock", f"is {skew:.0f} s away from {whose}; run NTP on both")
