"""A session's transcript: adding to it, reading it, and shortening it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, cast

from rescind._client.channel import Channel, Reading, Ref, id_of, ids_of
from rescind._handles import revising
from rescind.models import Model
from rescind_schema import messages
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Record, SessionInfo
from rescind_schema.errors import Invalid, SessionTainted, Unavailable
from rescind_schema.messages import Message, as_dict, summaries, transcripts
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Effect

#: A summary is stored only if no turn came since the last look. That look is short, so few do.
_COMPACT_ATTEMPTS = 20


class Conversation:
    """The methods of a `Session` for its turns."""

    _opened: SessionInfo
    _channel: Channel
    _overseer: Channel
    _reading: Reading
    #: The `limit` of the last window, if that left something out.
    _shown: int | None = None

    @property
    def id(self) -> str:
        """The id that the ledger gave the session."""
        return self._opened.id

    @property
    def name(self) -> str:
        """The name that you gave the session."""
        return self._opened.name

    @property
    def owner(self) -> str | None:
        """The person or customer that the session is about."""
        return self._opened.owner

    @property
    def context(self) -> Context:
        """The keys and values that a record's scope is matched against."""
        return self._opened.context

    def info(self) -> SessionInfo:
        """The session's details as they stand now, with its latest rebuild or failure."""
        return self._overseer.send(queries.GetSession, name=self.name)

    @property
    def tainted(self) -> bool:
        """Whether it has seen something that was taken back, and has to be healed or rebuilt."""
        return self.info().tainted

    def add(
        self, message: Message, *, parents: Ref | Iterable[Ref] = (), key: str | None = None
    ) -> Record:
        """Append one message as a turn. `messages` gives it back unchanged.

        A message in no known dialect is kept too, and is taken to be the model's.

        Args:
            message: A dict or a library's own object, in the dialect of OpenAI, Anthropic, Gemini,
                LangChain, Pydantic AI or OpenTelemetry.
            parents: Records that it was made from. A user's or system turn is linked to nothing
                else.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        turn = {"message": as_dict(message), "parents": ids_of(parents)}
        return self._channel.send(commands.AddTurns, turns=[turn], key=key, shown=self._shown)[0]

    def add_many(
        self,
        messages: Iterable[Message],
        *,
        key: str | None = None,
        gated: Mapping[str, Ref | None] | None = None,
        effects: Mapping[str, Effect | str] | None = None,
        source: str | None = None,
    ) -> list[Record]:
        """Append several messages in one write, all or none.

        Args:
            messages: Each as for `add`.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
            gated: For tool calls that went through the gate before their messages were added: by
                call id, the action, or None if it was refused. Other calls that have a result are
                recorded as ungated actions.
            effects: By tool name, the effect of those ungated actions, if the space has not
                declared the tool.
            source: If several agents share the session, which one wrote the model's turns.
        """
        turns = [_turn(as_dict(message), gated or {}) for message in messages]
        return self._channel.send(
            commands.AddTurns,
            turns=turns,
            key=key,
            effects=effects,
            source=source,
            shown=self._shown,
        )

    def revise(
        self,
        messages: Iterable[Message],
        *,
        summaries: Collection[int] | None = None,
        notes: Collection[int] = (),
        parents: Mapping[int, Ref | Iterable[Ref]] | None = None,
        gated: Mapping[str, Ref | None] | None = None,
        effects: Mapping[str, Effect | str] | None = None,
        source: str | None = None,
    ) -> list[str]:
        """Make the transcript what your application's history now is, in one write.

        Call it after you edit, redact, remove, summarise or fork, or before every call of the
        model: new messages are added, and nothing is written if nothing has changed.

        An unchanged message keeps its turn. An edited one keeps the voice and the lineage of its
        earlier version, and revoking or erasing either takes both. A rebuild starts from the
        revised transcript.

        Args:
            messages: The whole history, each as for `add`.
            summaries: The positions of the new messages that stand for removed ones. A summary
                descends from those, is no ground for an action, and is written anew in a rebuild.
                By default, each new message that might be one.
            notes: The positions of the inputs that your code wrote or added to, having seen the
                earlier turns. A repair checks a note as it does a memory. A user's message that is
                put in before an old reply is one too.
            parents: By position, the records that a new or edited message quotes.
            gated: As for `add_many`.
            effects: As for `add_many`.
            source: As for `add_many`.

        Returns:
            The id of each message's turn.

        Raises:
            SessionTainted: The history is from before a rebuild, or the session is tainted and the
                history goes on with a new turn of the model.
        """
        history, cited = list(messages), parents or {}
        for position in cited:
            if position not in range(len(history)):
                raise Invalid(f"parents: the history has no message at position {position!r}")

        def as_turn(position: int) -> dict[str, Any]:
            turn = _turn(as_dict(history[position]), gated or {})
            return turn | {"parents": ids_of(cited.get(position, ()))}

        return revising.revise(
            self._channel, history, as_turn, summaries, notes, effects=effects, source=source
        )

    def rewind(self, turns: int | None = None) -> list[Record]:
        """Take the last turns off the transcript, and return them. They are not revoked.

        Args:
            turns: How many. Without it the session starts again from nothing, which also ends a
                taint.
        """
        dropped = self._channel.send(commands.Rewind, turns=turns)
        if turns is None:
            # That may have ended a taint, after which a handle has to read again.
            self.messages(0)
        return dropped

    def messages(self, limit: int | None = None) -> list[Message]:
        """The transcript, exactly as it was added.

        Args:
            limit: Only this many of the last messages.

        Raises:
            SessionTainted: The session has to be healed or rebuilt first.
        """
        self._shown = None
        turns, _ = self._read(limit)
        return [summaries.unmarked(message) for message in _messages(turns)]

    def window(self, limit: int | None = None) -> list[Message]:
        """What to show a model: `messages`, less those that `compact` has summarised.

        Each result follows its call, and a call that was never answered gets a result that says so.
        Claude's thinking is left out wherever the messages before it are not those that it saw.

        Args:
            limit: At most this many of the last messages, after the opening instructions. A call
                is never parted from its results, so the last turn is given even if it is longer.
                A rebuild of the model's next turn keeps to the same limit.
        """
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise Invalid(f"limit: expected a whole number from 0 up, not {limit!r}")
        whole = _window(*self._read(None)).shown()
        shown = whole if limit is None else transcripts.last(whole, limit)
        self._shown = limit if len(shown) < len(whole) else None
        return shown

    def compact(self, generate: Model, instruction: str = summaries.INSTRUCTION) -> Record:
        """Have the model summarise the window, which then starts from that summary's turn.

        Turns that arrive meanwhile, and calls that still wait for a result, follow the summary.

        Args:
            generate: Takes messages, and returns the model's next.
            instruction: What the model is asked.
        """
        turns, info = self._read(None)
        transcript = _messages(turns)
        dialect, covered = messages.dialect_of(transcript), transcripts.open_calls_from(transcript)
        seen = [turn.id for turn in turns[:covered]]
        asked = _window(turns[:covered], info)
        asked.add(summaries.request(instruction, dialect))
        summary = messages.model_turn(generate(list(asked.prompt())), dialect)
        if not summary or not messages.is_reply(summary[-1]) or any(map(messages.calls, summary)):
            raise Invalid("a summary is an assistant's message without tool calls")
        for _ in range(_COMPACT_ATTEMPTS):
            request = summaries.request(instruction, dialect, late=len(turns) - covered)
            new = [{"message": message} for message in (request, *summary)]
            after = turns[-1].id if turns else self.id
            if added := self._channel.send(commands.AddTurns, turns=new, after=after):
                return added[-1]
            turns = self._channel.send(queries.ListTurns)
            if [turn.id for turn in turns[:covered]] != seen:
                raise SessionTainted(f"session {self.id} was revised while it was summarised")
        raise Unavailable(f"session {self.id} kept growing while it was summarised; try again")

    def turns(self, limit: int | None = None, *, before_rebuild: bool = False) -> list[Record]:
        """The transcript as records. The operator can read it while the session is tainted.

        Args:
            limit: Only this many of the last turns.
            before_rebuild: For the operator: the turns as they were before the latest rebuild.
        """
        return self._overseer.send(queries.ListTurns, last=limit, before_rebuild=before_rebuild)

    def _read(self, limit: int | None) -> tuple[list[Record], SessionInfo]:
        info = self.info()
        turns = self._channel.send(queries.ListTurns, last=limit)
        self._reading.at = info.rebuilt.id if info.rebuilt else self.id
        return turns, info


def _messages(turns: list[Record]) -> list[Message]:
    return [cast(Message, turn.message) for turn in turns]


def _window(turns: list[Record], info: SessionInfo) -> summaries.Window:
    narrowed = {at for at, turn in enumerate(turns) if summaries.SHOWN in turn.metadata}
    return summaries.Window(_messages(turns), narrowed, revised=info.revised)


def _turn(message: Message, gated: Mapping[str, Ref | None]) -> dict[str, Any]:
    for result in messages.results(message)[:1] if gated else ():
        if result.id in gated:
            action = gated[result.id]
            return {"message": message, "action": action and id_of(action), "withheld": not action}
    return {"message": message}
