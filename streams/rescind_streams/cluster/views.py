"""Reading the views. They only ever save time: whatever they lack is read from the log."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from uuid import UUID, uuid5

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rescind_schema.stored.codec import FORMAT, Head
from rescind_streams.cluster import deployment
from rescind_streams.cluster.database import BUCKET, Database, MissingTable
from rescind_streams.state.store import Index

FOR_PEOPLE = ("beliefs", "lineage", "actions", "ungrounded_actions", "sessions")
FOR_LOADING = ("checkpoints", "progress", "pages", "offsets")

#: How long a reading of the generation is believed. Whoever empties the views waits longer.
TRUSTED_SECONDS = 0.5

#: Set-up empties views of any other layout. It is also part of the generation, so that nobody
#: believes the checkpoint of a processor from another release.
_LAYOUT = f"format {FORMAT}, with indexes {sorted(map(int, Index))}"
_NOTED_AT = ("views", "layout")
_CHECKPOINTS = "SELECT space, checkpoint FROM checkpoints WHERE generation = ? AND partition = ?"


class Checkpoint(Struct, frozen=True):
    """The views can give a space as it stood at `head`."""

    head: Head = Head()
    #: Nothing before this offset of the space's partition is left to look at.
    offset: int = 0
    prefix: str = ""
    #: The members of the indexes that `pages` leaves to the checkpoint.
    open: dict[int, list[int]] = {}
    #: How many changes to named rows have been filed, by their kind.
    named: dict[int, int] = {}
    #: For each open cascade and transaction, the time at which it needs a processor's help.
    due: dict[int, int] = {}
    #: The age at which its policy erases records, in seconds.
    retention: float | None = None
    generation: UUID | None = None


_decode_checkpoint = msgpack.Decoder(Checkpoint).decode


def have_our_layout(database: Database) -> bool:
    cql = "SELECT value FROM registry WHERE shelf = ? AND name = ?"
    return database.run(cql, *_NOTED_AT) == [(_LAYOUT.encode(),)]


def note_our_layout(database: Database) -> None:
    cql = "INSERT INTO registry (shelf, name, value) VALUES (?, ?, ?)"
    database.run(cql, *_NOTED_AT, _LAYOUT.encode())


class Views:
    def __init__(self, database: Database) -> None:
        self._database = database
        #: The generation that was last read, and until when it is believed.
        self._believed: tuple[UUID | None, float] = (None, 0.0)

    def generation(self) -> UUID | None:
        until = time.monotonic() + TRUSTED_SECONDS
        recorded = deployment.read(self._database).generation
        generation = recorded and uuid5(recorded, _LAYOUT)
        self._believed = generation, until
        return generation

    def is_current(self, generation: UUID | None) -> bool:
        """Whether all that has been read of that generation so far was read before any emptying."""
        return generation == self._recent_generation()

    def checkpoint(self, space: str, partition: int) -> Checkpoint:
        with suppress(MissingTable):
            if generation := self._recent_generation():
                # Progress is written after checkpoints, and so must be read before them.
                offset = self.progress(generation, partition)
                cql = f"{_CHECKPOINTS} AND space = ?"
                found = self._database.run(cql, generation, partition, space)
                seen = _decode_checkpoint(found[0][1]) if found else Checkpoint()
                if self.is_current(generation):
                    return replace(seen, offset=max(offset, seen.offset), generation=generation)
        return Checkpoint()

    def checkpoints(self, generation: UUID, partition: int) -> dict[str, Checkpoint]:
        found = self._database.stream(_CHECKPOINTS, generation, partition)
        return {space: _decode_checkpoint(data) for space, data in found}

    def progress(self, generation: UUID, partition: int) -> int:
        cql = "SELECT offset FROM progress WHERE generation = ? AND partition = ?"
        return next((offset for (offset,) in self._database.run(cql, generation, partition)), 0)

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

    def _recent_generation(self) -> UUID | None:
        generation, until = self._believed
        return generation if time.monotonic() < until else self.generation()

    def nonce(self, space: str, seq: int) -> bytes | None:
        cql = "SELECT nonce FROM offsets WHERE space = ? AND bucket = ? AND seq = ?"
        return next((n for (n,) in self._database.run(cql, space, seq // BUCKET, seq)), None)
