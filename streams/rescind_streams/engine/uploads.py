"""Writing large content ahead of the entry that records it. `blobs` has the format."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import TypeVar

from rescind_schema import limits
from rescind_schema.stored import sealing
from rescind_streams.engine.loop import Engine
from rescind_streams.rules.context import blobs
from rescind_streams.rules.draft import Draft, Stowed

T = TypeVar("T")


class _NotStowed(Exception):
    """Takes back a write that the rules accept, but whose large content is not in the log yet."""

    def __init__(self, contents: list[bytes]) -> None:
        self.contents = contents


def write(engine: Engine, work: Callable[[Draft], T]) -> T:
    """As `Engine.write`. If `work` has large content, that is stowed, and `work` is run again."""
    stowed: dict[bytes, list[Stowed]] = {}

    def attempt(draft: Draft) -> T:
        draft.stowed = {digest: [*each] for digest, each in stowed.items()} if stowed else {}
        draft.to_stow = []
        result = work(draft)
        if draft.to_stow:
            raise _NotStowed(draft.to_stow)
        return result

    while True:
        try:
            return engine.write(attempt)
        except _NotStowed as missing:
            for data in missing.contents:
                stowed.setdefault(sha256(data).digest(), []).append(_stow(engine, data))


def _stow(engine: Engine, data: bytes) -> Stowed:
    key = sealing.new_key()
    (sealed,) = sealing.seal({0: key}, {0: {blobs.PART: data}})
    numbers: list[int] = []
    for batch in _slices(sealed.data, limits.PIECE_BYTES * limits.ENTRY_PIECES):
        numbers += engine.write(partial(_add_pieces, batch))
    return Stowed(key, numbers)


def _add_pieces(batch: bytes, draft: Draft) -> list[int]:
    return [blobs.add_piece(draft, piece) for piece in _slices(batch, limits.PIECE_BYTES)]


def _slices(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
