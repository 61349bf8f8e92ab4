"""One space's log on Kafka, which has no conditional append: write, then see who was first."""

from array import array
from collections import deque
from collections.abc import Callable, Iterator
from hashlib import sha256

from rescind_schema.errors import Corrupt
from rescind_schema.limits import MIB
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Head
from rescind_streams.cluster.chain import Chain, Verdict
from rescind_streams.cluster.topic import LogTopic
from rescind_streams.cluster.views import Checkpoint, Views

#: This many records behind, it is cheaper to ask the views whether any of them is ours.
_FAR_BEHIND = 2_000
#: After so much of a tail, a newer checkpoint may save reading the rest.
LONG_TAIL_BYTES = 2 * MIB


class KafkaLog:
    """`tail` and `append` are for one thread at a time. `read` is for any.

    `on_long_tail` is called now and then by `tail`, and may raise `Stale`.
    """

    def __init__(
        self,
        space: str,
        partition: int,
        topic: LogTopic,
        views: Views,
        on_long_tail: Callable[[], None],
    ) -> None:
        self._on_long_tail = on_long_tail
        self._space, self._key = space, space.encode()
        self._partition, self._topic, self._views = partition, topic, views
        #: The offsets of late records, whose keys may still be in the vault.
        self.late: deque[int] = deque()
        self.start_at(Checkpoint())

    @property
    def entry_bytes(self) -> int:
        return self._topic.entry_bytes

    @property
    def seq(self) -> int:
        """The last entry that has been seen."""
        return self._chain.seq

    def doubt_the_end(self) -> None:
        """Have the next `tail` ask Kafka, as if it were told to be fresh."""
        self._has_seen_the_end = False

    def start_at(self, checkpoint: Checkpoint) -> None:
        self._chain = Chain(self._space, checkpoint.head.seq, checkpoint.head.hash)
        #: Every record before this offset has been judged.
        self._cursor = checkpoint.offset
        #: The sequence number at which we started, and the offset of each entry since.
        self._known = (checkpoint.head.seq, array("q"))
        # The views lack the keys and names that any entry up to the present end has erased.
        self._has_seen_the_end = False

    def tail(self, head: Head, *, fresh: bool) -> Iterator[bytes]:
        for seq in range(head.seq + 1, self._chain.seq + 1):
            yield self.entry(seq)
        ask = self._topic.end if fresh or not self._has_seen_the_end else self._topic.known_end
        size = 0
        for data in self._advance(ask(self._partition)):
            yield data
            if (size := size + len(data)) > LONG_TAIL_BYTES:
                size = 0
                self._on_long_tail()
        self._has_seen_the_end = True

    def append(self, head: Head, entry: bytes) -> bool:
        if head.seq > self._chain.seq:
            deque(self._advance(self._topic.end(self._partition)), maxlen=0)
        if (head.seq, head.hash) == (self._chain.seq, self._chain.digest):
            offset = self._topic.append(self._partition, self._key, entry)
            # This reads nothing from Kafka unless another process wrote to the partition.
            deque(self._advance(offset + 1), maxlen=0)
        # The bytes decide, not the offset: a resent record can be beaten by its own first copy.
        return self._chain.seq > head.seq and self.entry(head.seq + 1) == entry

    def read(self, after: int) -> Iterator[bytes]:
        chain, start, last = Chain(self._space), 0, None
        # Entry `after` is read too, because what follows is judged by its hash.
        for seq, offset in self._locate(max(after, 1)):
            last = self._topic.at(self._partition, offset)
            if Chain(self._space, seq - 1, _previous(last)).offer(last) is not Verdict.COUNTS:
                raise Corrupt("the views do not match the log; run `rescind cluster rebuild`")
            chain.seq, start = seq, offset + 1
            if seq > after:
                yield last
        if last is not None:
            chain.digest = sha256(last).digest()
        end = self._topic.end(self._partition)
        for message in self._topic.read(self._partition, self._skip(chain, start, end), end):
            counts = message.key == self._key and chain.offer(message.value) is Verdict.COUNTS
            if counts and chain.seq > after:
                yield message.value

    def entry(self, seq: int) -> bytes:
        """An entry that is known to be in the log."""
        base, offsets = self._known
        if base < seq <= base + len(offsets):
            return self._topic.at(self._partition, offsets[seq - base - 1])
        return next(self.read(seq - 1))

    def _advance(self, end: int) -> Iterator[bytes]:
        self._cursor = self._skip(self._chain, self._cursor, end)
        for offset, key, value in self._topic.read(self._partition, self._cursor, end):
            verdict = self._chain.offer(value) if key == self._key else Verdict.FOREIGN
            self._cursor = offset + 1
            if verdict is Verdict.COUNTS:
                self._known[1].append(offset)
                yield value
            elif verdict is Verdict.LATE:
                self.late.append(offset)

    def _skip(self, chain: Chain, start: int, end: int) -> int:
        """An offset before which, from `start` on, nothing extends the chain."""
        if end - start > _FAR_BEHIND:
            checkpoint = self._views.checkpoint(self._space, self._partition)
            if checkpoint.head.seq == chain.seq:
                return max(start, checkpoint.offset)
        return start

    def _locate(self, seq: int) -> Iterator[tuple[int, int]]:
        """Entries from `seq` on, with their offsets, for as long as those are known."""
        base, offsets = self._known
        if not base < seq <= base + len(offsets):
            for offset in self._views.offsets(self._space, seq):
                yield seq, offset
                seq += 1
        while base < seq <= base + len(offsets):
            yield seq, offsets[seq - base - 1]
            seq += 1


def _previous(data: bytes) -> bytes:
    return codec.decode_link(data).previous
