"""The hash chain: no entry was edited, dropped or moved."""

import re
from hashlib import sha256

from rescind_schema.errors import Corrupt, Invalid
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Entry, Head
from rescind_streams.audit.tally import Invariant, Tally

_NOTED = re.compile(r"0:|([1-9][0-9]{0,17}):([0-9a-f]{64})")
#: In microseconds. Time holds still through a step back that is no longer than this. A longer one
#: is the return from a clock that ran fast.
_SKEW = 60_000_000


class Chain:
    def __init__(self, space: str, tally: Tally, noted: str | None) -> None:
        match = _NOTED.fullmatch(noted or "0:")
        if match is None:
            raise Invalid("a head looks like SEQ:SHA256; give it as an earlier audit reported it")
        self._space, self._tally = space, tally
        self._noted_seq, self._noted_hash = int(match[1] or 0), bytes.fromhex(match[2] or "")
        self.head = Head()
        self.broken = False
        self._format = 0

    def extend(self, data: bytes) -> Entry | None:
        """The entry, unless the chain breaks here. Nothing after a break can be trusted."""
        if self.broken:
            return None
        seq = self._tally.seq = self.head.seq + 1
        try:
            entry = codec.decode_entry(data)
        except Corrupt as error:
            self._expect(False, str(error))
            return None
        fault = self._fault(entry, seq)
        if not self._expect(not fault, fault):
            return None
        self.head = Head(seq, sha256(data).digest(), entry.time, entry.last_id)
        self._format = entry.format
        if seq == self._noted_seq:
            self._tally.expect(
                Invariant.CHAIN,
                self.head.hash == self._noted_hash,
                f"entry {seq} is not the one that was noted: the log has been rewritten",
            )
        return entry

    def finish(self) -> None:
        if not self.broken and self.head.seq < self._noted_seq:
            self._expect(False, f"the log ends before the noted entry {self._noted_seq}")

    def _fault(self, entry: Entry, seq: int) -> str:
        if entry.seq != seq:
            return f"entry {entry.seq} stands where entry {seq} should"
        if entry.previous != self.head.hash:
            return f"entry {seq} does not carry the hash of the one before it: one was edited"
        if entry.format < self._format:
            return f"entry {seq} goes back to an earlier format, whose rules were looser"
        if entry.space != self._space:
            return f"entry {seq} belongs to another space"
        if 0 < self.head.time - entry.time <= _SKEW or entry.last_id < self.head.last_id:
            return f"entry {seq} turns the clock or the ids back"
        return ""

    def _expect(self, holds: bool, otherwise: str) -> bool:
        self.broken = not holds
        return self._tally.expect(Invariant.CHAIN, holds, otherwise)
