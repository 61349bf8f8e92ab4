"""Sending a revised history from its first change on.

The process remembers a hash of each message that it last sent for a session, and the turn that the
message became. The ledger checks that the session has only grown since, so a stale memory costs one
more request and nothing else.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from rescind._client.channel import Channel
from rescind_schema.api import commands


class _Sent(NamedTuple):
    version: str | None = None
    hashes: Sequence[int] = ()
    turns: Sequence[str] = ()


@lru_cache(maxsize=1024)
def _last_sent(backend: int, session: str | None) -> list[_Sent]:
    """A list of one, which threads replace in one step."""
    return [_Sent()]


def revise(
    channel: Channel, turns: list[dict[str, Any]], summaries: Collection[int] | None, **fields: Any
) -> list[str]:
    remembered = _last_sent(id(channel.backend), channel.session)
    (sent,) = remembered
    hashes = [hash(msgspec.json.encode(turn["message"], enc_hook=repr)) for turn in turns]
    changes = (at for at, (a, b) in enumerate(zip(hashes, sent.hashes, strict=False)) if a != b)

    def send(start: int) -> commands.Revised | None:
        return channel.send(
            commands.Revise,
            turns=turns[start:],
            after=sent.turns[start - 1] if start else None,
            version=sent.version,
            summaries=None if summaries is None else [p - start for p in summaries if p >= start],
            **fields,
        )

    start = next(changes, min(len(hashes), len(sent.hashes)))
    while (revised := send(start)) is None:
        start = 0
    ids = [*sent.turns[:start], *revised.turns]
    remembered[0] = _Sent(revised.version, hashes, tuple(ids))
    return ids
