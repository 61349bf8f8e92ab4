"""A checkpoint as the inner checkpointer holds it.

Each channel's value and each pending write is an envelope: a prefix, then a msgpack array of the
key's id, the serialiser's name for the type, and the nonce with the AES-256-GCM ciphertext. The
metadata is one more, in Base64, so a checkpoint has a key even when no channel has changed.
"""

from base64 import b64decode, b64encode
from collections.abc import Container, Iterator, Mapping
from typing import Any, TypeGuard, cast

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from msgspec import DecodeError, Struct, msgpack

from rescind_schema.api.commands import Seal
from rescind_schema.errors import Corrupt
from rescind_schema.stored import sealing
from rescind_schema.stored.codec import Sealed

#: The metadata that checkpointers themselves go by, and that holds nothing of a conversation.
IN_THE_CLEAR = frozenset({"source", "step", "parents", "run_id"})
#: These two are stored, so they may never change.
_PREFIX = b"rescind-sealed-1:"
_METADATA = "rescind_sealed"


class _Envelope(Struct, array_like=True):
    key: str
    type: str
    data: memoryview


def seal(serde: SerializerProtocol, key: Seal, value: Any) -> bytes:
    """One value as an envelope. Under a key that is erased already, nobody can ever open it."""
    secret = bytes.fromhex(key.secret) if key.secret else sealing.new_key()
    kind, plain = serde.dumps_typed(value)
    (sealed,) = sealing.seal({0: secret}, {0: {kind: plain}})
    return _PREFIX + msgpack.encode(_Envelope(key.id, kind, memoryview(sealed.data)))


def seal_checkpoint(
    serde: SerializerProtocol, key: Seal, checkpoint: Checkpoint, metadata: CheckpointMetadata
) -> tuple[Checkpoint, CheckpointMetadata]:
    """A checkpoint and its metadata as they are to be stored."""
    values = {name: seal(serde, key, v) for name, v in checkpoint["channel_values"].items()}
    # A checkpointer fills in from the config each name that the metadata lacks, so all stay.
    shown = {name: value if name in IN_THE_CLEAR else None for name, value in metadata.items()}
    shown[_METADATA] = b64encode(seal(serde, key, metadata)).decode()
    return {**checkpoint, "channel_values": values}, cast(CheckpointMetadata, shown)


def key_of(stored: CheckpointTuple) -> str | None:
    """The id of a checkpoint's own key. None if it is from before the checkpointer was wrapped."""
    sealed = _sealed_metadata(stored)
    return _envelope(sealed).key if sealed else None


def keys_of(stored: CheckpointTuple) -> set[str]:
    """The ids of all the keys that it takes to open a checkpoint and its pending writes."""
    return {_envelope(value).key for value in _values(stored) if _is_sealed(value)}


def with_writes_under(keys: Container[str], stored: CheckpointTuple) -> CheckpointTuple:
    """A stored checkpoint, less the pending writes that are sealed under any other key."""
    writes = stored.pending_writes
    kept = writes and [w for w in writes if not _is_sealed(w[2]) or _envelope(w[2]).key in keys]
    return stored._replace(pending_writes=kept)


def open_checkpoint(
    serde: SerializerProtocol, secrets: Mapping[str, str], stored: CheckpointTuple
) -> CheckpointTuple:
    """A stored checkpoint as it was put. What was never sealed is left as it is."""

    def opened(value: Any) -> Any:
        if not _is_sealed(value):
            return value
        envelope = _envelope(value)
        secret = bytes.fromhex(secrets[envelope.key])
        try:
            plain = sealing.unseal(secret, Sealed(0, envelope.type, bytes(envelope.data)))
        except Corrupt:
            raise Corrupt(f"a checkpoint does not match its key, {envelope.key}") from None
        return serde.loads_typed((envelope.type, plain))

    values = {name: opened(value) for name, value in stored.checkpoint["channel_values"].items()}
    writes = stored.pending_writes
    return stored._replace(
        checkpoint={**stored.checkpoint, "channel_values": values},
        metadata=opened(_sealed_metadata(stored) or stored.metadata),
        pending_writes=writes and [(task, name, opened(value)) for task, name, value in writes],
    )


def _values(stored: CheckpointTuple) -> Iterator[Any]:
    yield _sealed_metadata(stored)
    yield from stored.checkpoint["channel_values"].values()
    yield from (value for _, _, value in stored.pending_writes or ())


def _sealed_metadata(stored: CheckpointTuple) -> bytes | None:
    text = stored.metadata.get(_METADATA)
    return b64decode(text) if isinstance(text, str) else None


def _is_sealed(value: Any) -> TypeGuard[bytes]:
    return isinstance(value, bytes) and value.startswith(_PREFIX)


def _envelope(value: bytes) -> _Envelope:
    try:
        return msgpack.decode(memoryview(value)[len(_PREFIX) :], type=_Envelope)
    except DecodeError as error:
        raise Corrupt(f"a sealed checkpoint is damaged: {error}") from None
