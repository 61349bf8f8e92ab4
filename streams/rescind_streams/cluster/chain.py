"""The one rule by which every reader of Kafka agrees on a space's log (G1).

Kafka cannot append on a condition, so two gateways may both write entry 8 of one space, and both
records stay in the partition. Each entry names its number and the hash of the entry before it. The
rule is that the first record to extend the chain counts, and every other is ignored.

All readers see a partition in the same order, so they all pick the same winner, with no leader and
no lock. A writer learns its fate by reading up to its own record. If it lost, it decides again on
the new state. A record that is sent twice, or that a paused gateway sends late, finds its place
taken, so nothing counts twice.

A record that skips a number was written by someone who saw entries that we cannot see. That means
Kafka has lost them, and the space is refused.
"""

from enum import Enum, auto
from hashlib import sha256

from rescind_schema.errors import Corrupt
from rescind_schema.stored import codec


class Verdict(Enum):
    #: The first record to extend the chain.
    COUNTS = auto()
    #: Its place was taken: by a rival, or by an earlier copy of itself.
    LATE = auto()
    #: Not an entry of this chain at all.
    FOREIGN = auto()


class Chain:
    def __init__(self, space: str, seq: int = 0, digest: bytes = b"") -> None:
        self.space, self.seq, self.digest = space, seq, digest

    def offer(self, data: bytes) -> Verdict:
        """Judge the next record that bears the space's key, and grow by it if it counts."""
        try:
            link = codec.decode_link(data)
        except Corrupt:
            return Verdict.FOREIGN
        if link.space != self.space or link.seq < 1:
            return Verdict.FOREIGN
        if link.seq <= self.seq:
            return Verdict.LATE
        if link.seq > self.seq + 1:
            raise Corrupt(
                f"the log of '{self.space}' goes from entry {self.seq} to entry {link.seq}: Kafka "
                "has lost what lay between; restore the log, then run `rescind cluster rebuild`"
            )
        if link.previous != self.digest:
            return Verdict.FOREIGN
        self.seq, self.digest = link.seq, sha256(data).digest()
        return Verdict.COUNTS
