"""AES-256-GCM over one part of a row's content."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rescind_schema.errors import Corrupt
from rescind_schema.stored.codec import Sealed

KEY_BYTES = 32
_NONCE_BYTES = 12


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def new_keys(rows: Sequence[int]) -> dict[int, bytes]:
    """Drawn together, because asking the system for randomness costs as much as sealing."""
    pool = os.urandom(KEY_BYTES * len(rows))
    starts = range(0, len(pool), KEY_BYTES)
    return {row: pool[at : at + KEY_BYTES] for row, at in zip(rows, starts, strict=True)}


def seal(keys: Mapping[int, bytes], contents: Mapping[int, Mapping[str, bytes]]) -> list[Sealed]:
    """No two rows have the same key, so their parts of one name may share a nonce."""
    nonces: dict[str, bytes] = defaultdict(lambda: os.urandom(_NONCE_BYTES))
    sealed = []
    for row, parts in contents.items():
        encrypt = AESGCM(keys[row]).encrypt
        for part, plain in parts.items():
            nonce = nonces[part]
            sealed.append(Sealed(row, part, nonce + encrypt(nonce, plain, _place(row, part))))
    return sealed


def unseal(key: bytes, sealed: Sealed) -> bytes:
    nonce, data = sealed.data[:_NONCE_BYTES], sealed.data[_NONCE_BYTES:]
    try:
        return AESGCM(key).decrypt(nonce, data, _place(sealed.id, sealed.part))
    except (InvalidTag, ValueError):
        raise Corrupt(f"the {sealed.part} of row {sealed.id} does not match its key") from None


def _place(row: int, part: str) -> bytes:
    """Authenticated with the content, so that a part cannot be passed off as another."""
    return f"{row}/{part}".encode()
