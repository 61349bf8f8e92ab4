"""A session's transcript: adding to it, reading it, and shortening it."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from rescind import compaction
from rescind.channel import Channel, Reading, Ref, id_of, ids_of
from rescind.rebuilding import Generate
from rescind_schema import commands, messages, queries
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message, as_dict
from rescind_schema.records import Record, SessionInfo


class Conversation:
    """The half of a `Session` that keeps its turns."""

    id: str
    name: str
    _channel: Channel
    _overseer: Channel
    _reading: Reading

    def info(self) -> SessionInfo:
        return self._overseer.send(queries.GetSession, name=self.name)

    @property
    def tainted(self) -> bool:
        return self.info().tainted

    def add(
        self, message: Message, *, parents: Ref | Iterable[Ref] = (), key: str | None = None
    ) -> Record:
        """Append one message as a turn. It comes back from `messages` unchanged."""
        turn = {"message": as_dict(message), "parents": ids_of(parents)}
        return self._channel.send(commands.AddTurns, turns=[turn], key=key)[0]

    def add_many(
        self,
        messages: Iterable[Message],
        *,
        key: str | None = None,
        gated: Mapping[str, Ref | None] | None = None,
    ) -> list[Record]:
        """Append messages in one write, all or none.

        `gated` is for calls that went through the gate before they were added. It gives each
        call's id its action, or None if it was refused, so that it is not recorded as ungated.
        """
        turns = [_turn(as_dict(message), gated or {}) for message in messages]
        return self._channel.send(commands.AddTurns, turns=turns, key=key)

    def rewind(self, turns: int | None = None) -> list[Record]:
        """Take the last turns off the transcript, and return them. They are not revoked.

        Without `turns` the session starts again from nothing, which also ends a taint.
        """
        dropped = self._channel.send(commands.Rewind, turns=turns)
        if turns is None:
            # That may have ended a taint, after which a handle has to read again.
            self.messages(0)
        return dropped

    def messages(self, limit: int | None = None) -> list[Message]:
        """The transcript, or its last `limit` messages. Raises `SessionTainted` until rebuilt."""
        rebuilt = self.info().rebuilt
        turns = self._channel.send(queries.ListTurns, last=limit)
        self._reading.at = rebuilt.id if rebuilt else self.id
        return [cast(Message, turn.message) for turn in turns]

    def window(self) -> list[Message]:
        """What to show a model: `messages`, less those that `compact` has summarised."""
        return compaction.window(self.messages())

    def compact(self, generate: Generate, instruction: str = compaction.INSTRUCTION) -> Record:
        """Have the model summarise the window, which then starts from that summary's turn."""
        request = compaction.request(instruction)
        summary = as_dict(generate(compaction.window([*self.messages(), request])))
        if not messages.is_reply(summary):
            raise Invalid("a summary is an assistant's message without tool calls")
        return self.add_many([request, summary])[1]

    def turns(self, limit: int | None = None, *, before_rebuild: bool = False) -> list[Record]:
        """The transcript as records. The operator can also have it as it was before a rebuild."""
        return self._overseer.send(queries.ListTurns, last=limit, before_rebuild=before_rebuild)


def _turn(message: Message, gated: Mapping[str, Ref | None]) -> dict[str, Any]:
    for result in messages.results(message)[:1] if gated else ():
        if result.id in gated:
            action = gated[result.id]
            return {"message": message, "action": action and id_of(action), "withheld": not action}
    return {"message": message}
