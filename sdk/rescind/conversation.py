"""A session's transcript: adding to it, reading it, and shortening it."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from rescind import compaction
from rescind.channel import Channel, Reading, Ref, id_of, ids_of
from rescind.rebuilding import Generate
from rescind_schema import commands, messages, queries, transcripts
from rescind_schema.errors import Invalid, SessionTainted, Unavailable
from rescind_schema.messages import Message, as_dict
from rescind_schema.records import Record, SessionInfo
from rescind_schema.words import Effect

#: A summary is stored only if no turn came since the last look. That look is short, so few do.
_COMPACT_ATTEMPTS = 20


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
        effects: Mapping[str, Effect | str] | None = None,
        source: str | None = None,
    ) -> list[Record]:
        """Append messages in one write, all or none.

        `gated` is for calls that went through the gate before they were added. It gives each
        call's id its action, or None if it was refused, so that it is not recorded as ungated.
        `effects` is for the other calls, of tools that the space has not declared. `source`
        labels the model's turns with the one of several agents that was speaking.
        """
        turns = [_turn(as_dict(message), gated or {}) for message in messages]
        return self._channel.send(
            commands.AddTurns, turns=turns, key=key, effects=effects, source=source
        )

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
        return [compaction.unmarked(message) for message in self._read(limit)]

    def window(self, limit: int | None = None) -> list[Message]:
        """What to show a model: `messages`, less those that `compact` has summarised.

        Each result follows its call, and a call that was never answered gets a result that says so.

        Args:
            limit: At most this many of the last messages, after the opening instructions. A call
                is never parted from its results, so the last turn is given even if it is longer.
        """
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise Invalid(f"limit: expected a whole number from 0 up, not {limit!r}")
        shown = compaction.window(self._read(None))
        return shown if limit is None else transcripts.last(shown, limit)

    def compact(self, generate: Generate, instruction: str = compaction.INSTRUCTION) -> Record:
        """Have the model summarise the window, which then starts from that summary's turn.

        Turns that arrive meanwhile, and calls that still wait for a result, follow the summary.

        Args:
            generate: Takes messages, and returns the model's next.
            instruction: What the model is asked.
        """
        turns = self._read_turns(None)
        transcript = [cast(Message, turn.message) for turn in turns]
        dialect, covered = messages.dialect_of(transcript), transcripts.open_calls_from(transcript)
        seen = [turn.id for turn in turns[:covered]]
        asked = [*transcript[:covered], compaction.request(instruction, dialect)]
        summary = messages.model_turn(generate(compaction.window(asked)), dialect)
        if not summary or not messages.is_reply(summary[-1]) or any(map(messages.calls, summary)):
            raise Invalid("a summary is an assistant's message without tool calls")
        for _ in range(_COMPACT_ATTEMPTS):
            request = compaction.request(instruction, dialect, late=len(turns) - covered)
            new = [{"message": message} for message in (request, *summary)]
            after = turns[-1].id if turns else self.id
            if added := self._channel.send(commands.AddTurns, turns=new, after=after):
                return added[-1]
            turns = self._channel.send(queries.ListTurns)
            if [turn.id for turn in turns[:covered]] != seen:
                raise SessionTainted(f"session {self.id} was revised while it was summarised")
        raise Unavailable(f"session {self.id} kept growing while it was summarised; try again")

    def turns(self, limit: int | None = None, *, before_rebuild: bool = False) -> list[Record]:
        """The transcript as records. The operator can also have it as it was before a rebuild."""
        return self._overseer.send(queries.ListTurns, last=limit, before_rebuild=before_rebuild)

    def _read(self, limit: int | None) -> list[Message]:
        return [cast(Message, turn.message) for turn in self._read_turns(limit)]

    def _read_turns(self, limit: int | None) -> list[Record]:
        rebuilt = self.info().rebuilt
        turns = self._channel.send(queries.ListTurns, last=limit)
        self._reading.at = rebuilt.id if rebuilt else self.id
        return turns


def _turn(message: Message, gated: Mapping[str, Ref | None]) -> dict[str, Any]:
    for result in messages.results(message)[:1] if gated else ():
        if result.id in gated:
            action = gated[result.id]
            return {"message": message, "action": action and id_of(action), "withheld": not action}
    return {"message": message}
