"""AES-256-GCM over one part of a row's content."""

import os
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rescind_schema.codec import Sealed
from rescind_schema.errors import Corrupt

KEY_BYTES = 32
_NONCE_BYTES = 12


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def seal(key: bytes, row: int, parts: Mapping[str, bytes]) -> list[Sealed]:
    cipher, sealed = AESGCM(key), []
    for part, plain in parts.items():
        nonce = os.urandom(_NONCE_BYTES)
        sealed.append(Sealed(row, part, nonce + cipher.encrypt(nonce, plain, _place(row, part))))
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
