"""Entries of the log as bytes, and the hash chain that orders them."""

from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import msgpack

from rescind_schema.errors import Corrupt
from rescind_schema.stored.contents import Body
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Id, Row, Stored, Time

FORMAT = 3


class Sealed(Stored, frozen=True):
    """One part of a row's content, encrypted under that row's key."""

    id: Id
    part: str
    data: bytes


class Entry(Stored, frozen=True):
    """One write to a space's log.

    Attributes:
        previous: The SHA-256 of the previous entry's bytes; empty in the first.
        last_id: The highest id given out so far. A part with a higher id than the previous entry's
            is the first of its row, and this entry's writer put that row's key in the vault.
        nonce: Random. Tells this entry's keys from those of a rival for the same sequence number.
    """

    format: int
    space: str
    seq: int
    previous: bytes
    time: Time
    last_id: Id
    nonce: bytes
    events: list[Event]
    sealed: list[Sealed]


class Link(Stored, frozen=True):
    """The start of an entry, the same in every format: enough to follow the chain."""

    format: int
    space: str
    seq: int
    previous: bytes


class _Content(Link, frozen=True):
    """An entry whose events are skipped."""

    time: Time
    last_id: Id
    nonce: bytes
    events: msgspec.Raw
    sealed: list[Sealed]


class Head(NamedTuple):
    """The end of a space's chain."""

    seq: int = 0
    hash: bytes = b""
    time: int = 0
    last_id: int = -1

    def is_extended_by(self, entry: Entry | Link) -> bool:
        return entry.seq == self.seq + 1 and entry.previous == self.hash


encode = msgpack.Encoder().encode
decode_row = msgpack.Decoder(Row).decode
decode_body = msgpack.Decoder(Body).decode
_decode_entry = msgpack.Decoder(Entry).decode
_decode_content = msgpack.Decoder(_Content).decode
_decode_link = msgpack.Decoder(Link).decode


def decode_link(data: bytes) -> Link:
    try:
        return _decode_link(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Corrupt(f"this is not a log entry ({error})") from None


def decode_entry(data: bytes) -> Entry:
    # Reading the link skips over the rest, which also proves that no length in it is a lie.
    link = decode_link(data)
    if not 1 <= link.format <= FORMAT:
        raise Corrupt(
            f"entry {link.seq} is in format {link.format} and this release reads up to "
            f"{FORMAT}; upgrade Rescind"
        )
    try:
        return _decode_entry(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"entry {link.seq} cannot be read ({error})") from None


def decode_sealed(data: bytes) -> list[Sealed]:
    """The parts of an entry that has been read whole before."""
    decode_link(data)
    try:
        return _decode_content(data).sealed
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"an entry's content cannot be read ({error})") from None


def head_after(entry: Entry, data: bytes) -> Head:
    return Head(entry.seq, sha256(data).digest(), entry.time, entry.last_id)
