"""Sending a revised history from its first change on.

The process remembers a hash of each message that it last sent for a session, and the turn that the
message became. The ledger checks that the session has only grown since, so a stale memory costs one
more request and nothing else.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from rescind._client.channel import Channel
from rescind_schema.api import commands
from rescind_schema.messages import Message, as_dict


class _Sent(NamedTuple):
    version: str | None = None
    hashes: Sequence[int] = ()
    turns: Sequence[str] = ()


@lru_cache(maxsize=1024)
def _last_sent(backend: int, session: str | None) -> list[_Sent]:
    """A list of one, which threads replace in one step."""
    return [_Sent()]


def revise(
    channel: Channel,
    history: Sequence[Message],
    as_turn: Callable[[int], dict[str, Any]],
    summaries: Collection[int] | None,
    notes: Collection[int],
    **fields: Any,
) -> list[str]:
    """`as_turn` gives what to send for the message at a position."""
    remembered = _last_sent(id(channel.backend), channel.session)
    (sent,) = remembered
    hashes = list(map(_hash, history))
    changes = (at for at, (a, b) in enumerate(zip(hashes, sent.hashes, strict=False)) if a != b)

    def send(start: int) -> commands.Revised | None:
        return channel.send(
            commands.Revise,
            turns=[as_turn(position) for position in range(start, len(history))],
            after=sent.turns[start - 1] if start else None,
            version=sent.version,
            summaries=None if summaries is None else [p - start for p in summaries if p >= start],
            notes=[p - start for p in notes if p >= start],
            **fields,
        )

    start = next(changes, min(len(hashes), len(sent.hashes)))
    while (revised := send(start)) is None:
        start = 0
    ids = [*sent.turns[:start], *revised.turns]
    remembered[0] = _Sent(revised.version, hashes, tuple(ids))
    return ids


def _hash(message: Message) -> int:
    """Most messages are JSON already, and to convert one takes ten times as long as to hash it."""
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(message, dict):
            return hash(msgspec.json.encode(message))
    return hash(repr(as_dict(message)))
