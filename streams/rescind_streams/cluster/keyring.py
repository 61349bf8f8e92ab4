"""The master keys, which wrap every key in the vault."""

import hmac
import os
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rescind_schema.errors import Corrupt, Unavailable
from rescind_streams.cluster import deployment
from rescind_streams.cluster.database import Database

#: How long a process may go on believing that a master key is current. A rotation waits it out.
LEASE_SECONDS = 2.0
FINGERPRINT_BYTES = 8
_NONCE_BYTES = 12
#: Ciphers kept ready, one for each space in use.
_CIPHERS = 4096


class Master(NamedTuple):
    epoch: int
    fingerprint: bytes


def fingerprint(master_key: bytes) -> bytes:
    return hmac.digest(master_key, b"fingerprint", "sha256")[:FINGERPRINT_BYTES]


def lacking(needed: Iterable[bytes], master_keys: Sequence[bytes]) -> str | None:
    absent = set(needed) - set(map(fingerprint, master_keys))
    if not absent:
        return None
    names = ", ".join(sorted(each.hex() for each in absent))
    return f"RESCIND_MASTER_KEY lacks a key that the vault is wrapped by (fingerprint {names})"


class Keyring:
    def __init__(self, master_keys: Sequence[bytes], database: Database) -> None:
        self._keys = {fingerprint(key): key for key in master_keys}
        self._database = database
        self._lease: tuple[float, Master] | None = None
        self._cipher = lru_cache(_CIPHERS)(self._derive)

    def current(self) -> Master:
        lease, now = self._lease, time.monotonic()
        if lease is None or now >= lease[0]:
            row = deployment.read(self._database)
            lease = self._lease = (now + LEASE_SECONDS, Master(row.master_epoch, row.masters[0]))
        return lease[1]

    def wrap(self, master: Master, space: str, row: int, key: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        cipher = self._cipher(master.fingerprint, space)
        return master.fingerprint + nonce + cipher.encrypt(nonce, key, row.to_bytes(8))

    def unwrap(self, space: str, row: int, wrapped: bytes) -> bytes:
        cipher, rest = self._cipher(wrapped[:FINGERPRINT_BYTES], space), wrapped[FINGERPRINT_BYTES:]
        try:
            return cipher.decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], row.to_bytes(8))
        except (InvalidTag, ValueError):
            raise Corrupt(f"the key of row {row} of '{space}' is damaged; restore it") from None

    def _derive(self, master: bytes, space: str) -> AESGCM:
        """A key for each space, because one key may wrap only 2**32 others with random nonces."""
        if problem := lacking([master], list(self._keys.values())):
            raise Unavailable(f"{problem}; add it, and restart this process")
        return AESGCM(hmac.digest(self._keys[master], f"space/{space}".encode(), "sha256"))
