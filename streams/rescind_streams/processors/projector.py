"""One partition of the log, taken into the views and the published topics a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.errors import Corrupt, Unavailable
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Entry
from rescind_schema.values import is_space
from rescind_streams import deletion
from rescind_streams.cluster import Cluster, keys, pages
from rescind_streams.cluster.chain import Chain, Verdict
from rescind_streams.cluster.database import Writes
from rescind_streams.cluster.topic import Message
from rescind_streams.cluster.views import Checkpoint
from rescind_streams.processors.messages import publications
from rescind_streams.processors.projection import Projection
from rescind_streams.processors.publisher import Publisher

#: A batch costs a few round trips whatever its size, and is held in memory several times over.
_BATCH_MESSAGES = 1_000
_BATCH_BYTES = 4 * limits.MIB

_CHECKPOINT = (
    "INSERT INTO checkpoints (generation, partition, space, seq, checkpoint)"
    " VALUES (?, ?, ?, ?, ?) USING TIMESTAMP ?"
)
_PROGRESS = "INSERT INTO progress (generation, partition, offset) VALUES (?,?,?) USING TIMESTAMP ?"
_PUBLISHED = "INSERT INTO published (partition, offset) VALUES (?, ?) USING TIMESTAMP ?"


@dataclass
class _Run:
    """One space's share of a batch."""

    before: Checkpoint
    chain: Chain
    #: The entries that count, by offset, and the bytes of the last.
    entries: dict[int, Entry] = field(default_factory=dict)
    last: bytes = b""
    late: list[Entry] = field(default_factory=list)


class Projector:
    """Its place is kept in Cassandra, beside the views that it describes.

    Kafka's committed offsets are only a hint: whatever lies between that place and a message
    that it is handed, it reads from the log itself. So it loses nothing if a consumer drops a
    message, and it refills views that were emptied. Several may work on one partition at once.
    After any error, make a new one.
    """

    def __init__(
        self,
        cluster: Cluster,
        partition: int,
        publisher: Publisher,
        on_published: Callable[[Entry], None] = lambda entry: None,
    ) -> None:
        self._cluster, self._partition = cluster, partition
        self._publisher, self._on_published = publisher, on_published
        if (generation := cluster.views.generation()) is None:
            raise Unavailable("the views are being emptied; if not, run `rescind cluster rebuild`")
        self.generation = generation
        #: Everything before this offset has been dealt with.
        self.offset = cluster.views.progress(generation, partition)
        self.checkpoints = cluster.views.checkpoints(generation, partition)
        found = cluster.database.run("SELECT offset FROM published WHERE partition = ?", partition)
        self._published: int = found[0][0] if found else 0

    def present_end(self) -> int:
        return self._cluster.topic.end(self._partition)

    def take(self, messages: Iterable[Message] = (), *, end: int = 0) -> Iterator[None]:
        """Deal with these messages and all before them, or before `end`. Yields after a batch."""
        batch: list[Message] = []
        size = 0
        for message in self._unbroken(messages, end):
            batch.append(message)
            size += len(message.value)
            if len(batch) >= _BATCH_MESSAGES or size >= _BATCH_BYTES:
                self._commit(batch)
                yield
                batch, size = [], 0
        if batch:
            self._commit(batch)
            yield

    def _unbroken(self, messages: Iterable[Message], end: int) -> Iterator[Message]:
        topic, expected = self._cluster.topic, self.offset
        for message in messages:
            if message.offset >= expected:
                yield from topic.read(self._partition, expected, message.offset)
                yield message
                expected = message.offset + 1
        yield from topic.read(self._partition, expected, end)

    def _commit(self, batch: list[Message]) -> None:
        """A crash after any step leaves the place where it was, and every step can be repeated."""
        database, views, end = self._cluster.database, self._cluster.views, batch[-1].offset + 1
        # 1. Fold the entries that count over the rows that they change.
        runs = self._judge(batch)
        projections = {
            space: Projection(run.before, run.entries, _head(run), views, self._cluster.keys)
            for space, run in runs.items()
            if run.entries
        }
        # 2. Delete the names that were erased. Only then write the rows, and delete the keys that
        # were erased or whose entries lost.
        writes = Writes()
        for space, projection in projections.items():
            pages.erase(writes, space, projection.erased_names)
        database.write(writes)
        writes = Writes()
        for space, projection in projections.items():
            projection.add_to(writes)
            keys.erase(writes, space, projection.erased)
        for space, run in runs.items():
            self._discard_losers(writes, space, run)
        news = [
            (entry, projection.prefix)
            for space, projection in projections.items()
            for offset, entry in runs[space].entries.items()
            if offset >= self._published
        ]
        with database.writing(writes):
            messages = [message for each in news for message in publications(*each)]
        # 3. Publish. Whoever hears of a revocation finds the views repaired.
        self._publisher.publish(self._partition, messages)
        for entry, _ in news:
            self._on_published(entry)
        # 4. Move each space's checkpoint. A gateway may now start from it.
        moved = {space: replace(p.checkpoint(), offset=end) for space, p in projections.items()}
        place, writes = (self.generation, self._partition), Writes()
        for space, checkpoint in moved.items():
            data = codec.encode(checkpoint)
            writes.add(_CHECKPOINT, place, (*place, space, checkpoint.head.seq, data, end))
        database.write(writes)
        # No entry of a closed log is folded again after this, so its rows can go.
        for _, _, value in batch:
            if last := deletion.closing_entry(value):
                reached = moved.get(last.space) or self.checkpoints.get(last.space)
                if reached and reached.head.hash == sha256(value).digest():
                    self._cluster.purge(last)
        # 5. Move the partition's place, which vouches for all of those.
        writes = Writes()
        writes.add(_PROGRESS, place, (*place, end, end))
        writes.add(_PUBLISHED, place, (self._partition, end, end))
        database.write(writes)
        self.checkpoints.update(moved)
        self.offset = end

    def _judge(self, batch: list[Message]) -> dict[str, _Run]:
        runs: dict[str, _Run] = {}
        for offset, key, value in batch:
            space = (key or b"").decode(errors="replace")
            if space not in runs:
                if not is_space(space) or self._cluster.partition(space) != self._partition:
                    continue
                before = self.checkpoints.get(space) or Checkpoint(generation=self.generation)
                runs[space] = _Run(before, Chain(space, before.head.seq, before.head.hash))
            run = runs[space]
            verdict = run.chain.offer(value) if offset >= run.before.offset else None
            if verdict is Verdict.COUNTS:
                run.entries[offset], run.last = codec.decode_entry(value), value
            elif verdict is Verdict.LATE:
                with suppress(Corrupt):  # What cannot be read names no keys.
                    run.late.append(codec.decode_entry(value))
        return runs

    def _discard_losers(self, writes: Writes, space: str, run: _Run) -> None:
        winners = {entry.seq: entry.nonce for entry in run.entries.values()}
        for late in run.late:
            winner = winners.get(late.seq) or self._cluster.views.nonce(space, late.seq)
            if winner is None:
                raise Corrupt(
                    f"the views of '{space}' are not whole; run `rescind cluster rebuild`"
                )
            # With the winner's nonce it is a copy of the winner, and its keys are in use.
            if late.nonce != winner:
                keys.discard(writes, space, late.nonce, {sealed.id for sealed in late.sealed})


def _head(run: _Run) -> codec.Head:
    return codec.head_after(next(reversed(run.entries.values())), run.last)
