"""The archive of one space: its log, byte for byte, and the keys that have not been destroyed.

    MAGIC, a random salt, then frames: a 4-byte length and that many bytes of AES-256-GCM

The cipher's key is derived from the archive key and the salt, and a frame's nonce is its number,
so no frame can be changed, moved or dropped unseen. Each holds one `Item` as msgpack, and the
last holds a `Moved`. Without the archive key, not even the space's name can be read.
"""

import hmac
import os
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO, NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import msgpack

from rescind_schema import limits
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Invalid
from rescind_schema.stored import sealing

SIGNATURE = b"RESCIND ARCHIVE\n"
_VERSION = 1
_SALT_BYTES = 32
_LENGTH_BYTES = 4
#: An entry, and a key for each of its rows, which is smaller than the row's sealed content.
_FRAME_BYTES = 2 * limits.ENTRY_BYTES


class Item(NamedTuple):
    entry: bytes
    #: The keys of the rows that the entry began.
    keys: dict[int, bytes]


_decode = msgpack.Decoder(Item | Moved).decode


def new_key() -> str:
    return sealing.new_key().hex()


def parse_key(text: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise Invalid("an archive key is 64 hexadecimal digits, as from `openssl rand -hex 32`")
    return bytes.fromhex(text.strip())


def write(frames: Iterable[Item | Moved], key: bytes) -> Iterator[bytes]:
    """The first chunk waits for the first frame, so an early error comes before any byte."""
    opening = SIGNATURE + bytes([_VERSION]) + os.urandom(_SALT_BYTES)
    cipher = _cipher(key, opening)
    for number, frame in enumerate(frames):
        data = cipher.encrypt(_nonce(number), msgpack.encode(frame), None)
        yield (b"" if number else opening) + len(data).to_bytes(_LENGTH_BYTES) + data


def read(file: IO[bytes], key: bytes) -> Iterator[Item | Moved]:
    """From the file's start. The last frame is a `Moved`; anything else amiss raises `Invalid`."""
    file.seek(0)
    if file.read(len(SIGNATURE)) != SIGNATURE:
        raise Invalid("this is not an archive made by `rescind export`")
    if (version := _exactly(file, 1))[0] != _VERSION:
        raise Invalid(f"the archive is in format {version[0]}, not {_VERSION}; upgrade Rescind")
    cipher = _cipher(key, SIGNATURE + version + _exactly(file, _SALT_BYTES))
    for number in count():
        length = int.from_bytes(_exactly(file, _LENGTH_BYTES))
        if length > _FRAME_BYTES:
            raise _damaged(number)
        try:
            frame = _decode(cipher.decrypt(_nonce(number), _exactly(file, length), None))
        except (InvalidTag, msgspec.DecodeError, UnicodeError, RecursionError):
            raise _damaged(number) from None
        if isinstance(frame, Moved):
            if file.read(1):
                raise Invalid("something follows the end of the archive")
            yield frame
            return
        yield frame


def items(file: IO[bytes], key: bytes) -> Iterator[Item]:
    return (frame for frame in read(file, key) if isinstance(frame, Item))


def summary(file: IO[bytes], key: bytes) -> Moved:
    """Reads every frame, and so proves that the archive is whole."""
    return next(frame for frame in read(file, key) if isinstance(frame, Moved))


def _cipher(key: bytes, opening: bytes) -> AESGCM:
    return AESGCM(hmac.digest(key, opening, "sha256"))


def _nonce(number: int) -> bytes:
    return number.to_bytes(12)


def _exactly(file: IO[bytes], size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise Invalid("the archive is cut short; export the space again")
    return data


def _damaged(number: int) -> Invalid:
    if not number:
        return Invalid("the archive key is not this archive's, or the archive is damaged")
    return Invalid(f"the archive is damaged at entry {number + 1}; export the space again")
