"""A checkpoint as the inner checkpointer holds it.

Each channel's value and each pending write is an envelope: a prefix, then a msgpack array of the
key's id, the serialiser's name for the type, and the nonce with the AES-256-GCM ciphertext. The
metadata is one more, in Base64, so a checkpoint has a key even when no channel has changed. That
key covers all the others. What the caller supplied lies beside it, under keys of its own.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Final, TypeGuard, TypeVar, cast

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from msgspec import DecodeError, Struct, msgpack

from rescind_schema.api.commands import Seal
from rescind_schema.errors import Corrupt
from rescind_schema.stored import sealing
from rescind_schema.stored.codec import Sealed

T = TypeVar("T")

COUNTERS: Final = "counters_since_delta_snapshot"
#: The metadata that checkpointers themselves go by, and that holds nothing of a conversation.
IN_THE_CLEAR = frozenset({"source", "step", "parents", "run_id", COUNTERS})
#: These are stored, so they may never change.
_PREFIX = b"rescind-sealed-1:"
_METADATA = "rescind_sealed"
_SUPPLIED = "rescind_supplied"
_ATTENDED = "rescind_attended"
_PRUNED = "rescind_pruned"
_NOTES = "rescind"


class Kept(Struct, array_like=True):
    """A value that a caller supplied.

    Attributes:
        replaces: Its channel then held nothing else.
        edits: It came from `update_state`.
    """

    channel: str
    replaces: bool
    edits: bool
    envelope: bytes

    @property
    def key(self) -> str:
        return _envelope(self.envelope).key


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


def seal_checkpoint(serde: SerializerProtocol, key: Seal, checkpoint: Checkpoint) -> Checkpoint:
    """A checkpoint as it is to be stored."""
    values = {name: seal(serde, key, v) for name, v in checkpoint["channel_values"].items()}
    return {**checkpoint, "channel_values": values}


def seal_metadata(
    serde: SerializerProtocol,
    key: Seal,
    metadata: CheckpointMetadata,
    notes: dict[str, Any],
    supplied: list[Kept],
    *,
    attended: bool,
) -> CheckpointMetadata:
    """A checkpoint's metadata as it is to be stored, with the saver's own `notes` inside it."""
    # A checkpointer fills in from the config each name that the metadata lacks, so all stay.
    shown = {name: value if name in IN_THE_CLEAR else None for name, value in metadata.items()}
    shown[_METADATA] = b64encode(seal(serde, key, {**metadata, _NOTES: notes})).decode()
    if supplied:
        shown[_SUPPLIED] = _packed(supplied)
    return cast(CheckpointMetadata, shown | ({_ATTENDED: True} if attended else {}))


def supplied_with(stored: CheckpointTuple) -> list[Kept]:
    text = stored.metadata.get(_SUPPLIED)
    return _decoded(b64decode(text), list[Kept]) if isinstance(text, str) else []


def as_pruned(stored: CheckpointTuple, supplied: list[Kept]) -> CheckpointTuple:
    """A checkpoint that is to outlast those before it, with all that callers supplied to them."""
    metadata = {**stored.metadata, _SUPPLIED: _packed(supplied), _PRUNED: True}
    return stored._replace(metadata=cast(CheckpointMetadata, metadata))


def is_pruned(stored: CheckpointTuple) -> bool:
    return _PRUNED in stored.metadata


def is_attended(stored: CheckpointTuple) -> bool:
    """Whether its graph is an agent with `Middleware`."""
    return _ATTENDED in stored.metadata


def key_of(stored: CheckpointTuple) -> str | None:
    """The id of a checkpoint's own key. None if it is from before the checkpointer was wrapped."""
    sealed = _sealed_metadata(stored)
    return _envelope(sealed).key if sealed else None


def keys_of(stored: CheckpointTuple) -> set[str]:
    """The ids of all the keys that it takes to open a checkpoint and its pending writes."""
    return {_envelope(value).key for value in _values(stored) if _is_sealed(value)}


def needed_by(stored: CheckpointTuple, *, whole: bool) -> set[str]:
    """The checkpoint's own key and, with `whole`, those of its pending writes."""
    writes = (value for _, _, value in (stored.pending_writes or ()) if whole)
    return {_envelope(v).key for v in (_sealed_metadata(stored), *writes) if _is_sealed(v)}


def unseal(serde: SerializerProtocol, secrets: Mapping[str, str], value: Any) -> Any:
    """A value as it was put. What was never sealed is left as it is."""
    if not _is_sealed(value):
        return value
    envelope = _envelope(value)
    secret = bytes.fromhex(secrets[envelope.key])
    try:
        plain = sealing.unseal(secret, Sealed(0, envelope.type, bytes(envelope.data)))
    except Corrupt:
        raise Corrupt(f"a checkpoint does not match its key, {envelope.key}") from None
    return serde.loads_typed((envelope.type, plain))


def open_checkpoint(
    serde: SerializerProtocol, secrets: Mapping[str, str], stored: CheckpointTuple
) -> tuple[CheckpointTuple, dict[str, Any]]:
    """A stored checkpoint as it was put, and the saver's notes. A value with no key is left out.

    That is a pending write which is withheld, or a value that has passed the age of retention.
    """

    def opens(value: Any) -> bool:
        return not _is_sealed(value) or _envelope(value).key in secrets

    opened = partial(unseal, serde, secrets)
    values = {n: opened(v) for n, v in stored.checkpoint["channel_values"].items() if opens(v)}
    writes = stored.pending_writes
    metadata = opened(_sealed_metadata(stored) or stored.metadata)
    notes = metadata.pop(_NOTES, {}) if key_of(stored) else {}
    return stored._replace(
        checkpoint={**stored.checkpoint, "channel_values": values},
        metadata=metadata,
        pending_writes=writes and [(t, name, opened(v)) for t, name, v in writes if opens(v)],
    ), notes


def _packed(supplied: list[Kept]) -> str:
    return b64encode(msgpack.encode(supplied)).decode()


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
    return _decoded(memoryview(value)[len(_PREFIX) :], _Envelope)


def _decoded(data: bytes | memoryview, shape: type[T]) -> T:
    try:
        return msgpack.decode(data, type=shape)
    except DecodeError as error:
        raise Corrupt(f"a sealed checkpoint is damaged: {error}") from None
