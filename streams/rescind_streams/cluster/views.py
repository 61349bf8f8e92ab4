"""Reading the views. They only ever save time: whatever they lack is read from the log."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple
from uuid import UUID

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rescind_schema import codec
from rescind_schema.codec import Head, Sealed
from rescind_schema.rows import Row
from rescind_streams.cluster import deployment, pages
from rescind_streams.cluster.database import BUCKET, Database, MissingTable, Statement

FOR_PEOPLE = ("beliefs", "lineage", "actions", "ungrounded_actions", "sessions")
FOR_LOADING = ("checkpoints", "progress", "numbered_rows", "named_rows", "offsets")

#: How long a reading of the generation is believed. Whoever empties the views waits longer.
TRUSTED_SECONDS = 0.5

_NAMED = "SELECT row FROM named_rows WHERE space = ? AND bucket = ?"
_CHECKPOINTS = "SELECT space, checkpoint FROM checkpoints WHERE generation = ? AND partition = ?"


class Checkpoint(Struct, frozen=True):
    """The views hold a space at least up to `head`. Any row may be newer."""

    head: Head = Head()
    #: Nothing before this offset of the space's partition is left to look at.
    offset: int = 0
    prefix: str = ""
    #: How many numbered rows there were at `head`, to tell when some have gone missing.
    rows: int = 0
    #: For each open cascade and transaction, the time at which it needs a processor's help.
    due: dict[int, int] = {}
    #: The age at which its policy erases records, in seconds.
    retention: float | None = None
    generation: UUID | None = None


class Bucket(NamedTuple):
    numbered: list[Row]
    named: list[Row]
    sealed: dict[int, list[Sealed]]


_decode_checkpoint = msgpack.Decoder(Checkpoint).decode


class Views:
    def __init__(self, database: Database) -> None:
        self._database = database

    def generation(self) -> UUID | None:
        return deployment.read(self._database).generation

    def checkpoint(self, space: str, partition: int) -> Checkpoint:
        with suppress(MissingTable):
            if generation := self.generation():
                # Progress is written after checkpoints, and so must be read before them.
                offset = self.progress(generation, partition)
                cql = f"{_CHECKPOINTS} AND space = ?"
                found = self._database.run(cql, generation, partition, space)
                seen = _decode_checkpoint(found[0][1]) if found else Checkpoint()
                if self.generation() == generation:
                    return replace(seen, offset=max(offset, seen.offset), generation=generation)
        return Checkpoint()

    def checkpoints(self, generation: UUID, partition: int) -> dict[str, Checkpoint]:
        found = self._database.stream(_CHECKPOINTS, generation, partition)
        return {space: _decode_checkpoint(data) for space, data in found}

    def progress(self, generation: UUID, partition: int) -> int:
        cql = "SELECT offset FROM progress WHERE generation = ? AND partition = ?"
        return next((offset for (offset,) in self._database.run(cql, generation, partition)), 0)

    def buckets(self, space: str, last_id: int) -> Iterator[Bucket]:
        reads = (
            statement
            for bucket in range(last_id // BUCKET + 1)
            for statement in (
                pages.of_bucket(space, bucket, last_id),
                Statement(_NAMED, (space, bucket)),
            )
        )
        results = self._database.gather(reads)
        for numbered, named in zip(results, results, strict=True):
            found, sealed = pages.unpack(numbered, last_id)
            yield Bucket(found, [codec.decode_row(data) for (data,) in named], sealed)

    def rows(self, space: str, numbers: Iterable[int]) -> Iterator[Row]:
        wanted = set(numbers)
        for found in self._database.gather(pages.holding(space, wanted)):
            for (page,) in found:
                yield from (codec.decode_row(row) for n, row in pages.items(page) if n in wanted)

    def offsets(self, space: str, seq: int) -> Iterator[int]:
        """Where entry `seq` and those after it lie, up to the first that is not listed."""
        cql = "SELECT seq, offset FROM offsets WHERE space = ? AND bucket = ? AND seq >= ?"
        with suppress(MissingTable):
            for bucket in count(seq // BUCKET):
                for listed, offset in self._database.stream(cql, space, bucket, seq):
                    if listed != seq:
                        return
                    yield offset
                    seq += 1
                if seq // BUCKET == bucket:
                    return

    def nonce(self, space: str, seq: int) -> bytes | None:
        cql = "SELECT nonce FROM offsets WHERE space = ? AND bucket = ? AND seq = ?"
        return next((n for (n,) in self._database.run(cql, space, seq // BUCKET, seq)), None)
