"""Plays a script to an engine with no ledger in between, for the measurements of cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rescind_schema.messages import Message
from rescind_services.replay.backend import Decoding, Reply, Request, SessionKey
from rescind_services.replay.engine import Engine


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def key(name: object) -> SessionKey:
    return SessionKey("benchmark", str(name))


@dataclass
class Conversation:
    messages: list[Message] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    @property
    def computed(self) -> int:
        return sum(reply.computed for reply in self.replies)

    @property
    def tokens(self) -> list[tuple[int, ...]]:
        return [reply.tokens for reply in self.replies]


def play(
    engine: Engine,
    name: object,
    script: Sequence[Message],
    decoding: Decoding,
    kept: Sequence[Message] = (),
    old: Sequence[Reply] = (),
) -> Conversation:
    """After `kept`, add the script's messages; the model answers each one from the user."""
    talk = Conversation(list(kept))
    drafts = (reply.message for reply in old)
    for message in script:
        talk.messages.append(message)
        if message["role"] == "user":
            request = Request(tuple(talk.messages), key(name), decoding, next(drafts, None))
            talk.replies.append(engine.generate(request))
            talk.messages.append(talk.replies[-1].message)
    return talk
