"""Keeping a session's turns in step with a run's messages.

Each message that is recorded is marked with its session and that session's version. A history that
the application kept therefore tells whether the session has been rebuilt since, and whether it
comes from another conversation.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ToolReturnPart,
)

from rescind._adapters.runners import Run
from rescind_schema import ids, messages
from rescind_schema.messages import Message, transcripts
from rescind_schema.messages.dialects.pydantic_ai import SAYING
from rescind_schema.stored.vocabulary import Outcome, Voice

_SYSTEM = "system-prompt"
_VERSION, _SESSION = "rescind", "rescind_session"
#: Instructions may quote a memory, to which a user's turn has no edge. The metadata has the marks.
_LEFT_OUT = ("instructions", "metadata")
#: What a result says about a call that someone else carried out. `ToolFailed` may be a timeout.
_OUTCOMES = {"success": Outcome.DONE, "retried": Outcome.FAILED, "denied": Outcome.FAILED}

_Saying = tuple[str | None, ...]
#: What a turn says, the turn, and whether the session has it.
_Found = tuple[_Saying, Message, bool]


class Transcript:
    """A session's turns as a run last knew them. Its methods block.

    Attributes:
        run: The run's hold on the session.
        turns: The turns.
    """

    def __init__(self, run: Run, turns: Sequence[Message]) -> None:
        self.run, self.turns = run, list(turns)
        self._sayings = list(map(_saying, turns))

    def added(self, turn: Message) -> None:
        """Take note of a turn that has been recorded in another way."""
        self.turns.append(turn)
        self._sayings.append(_saying(turn))

    def learn(self, turn: Message) -> None:
        """The same for a turn that may have been there from the start."""
        if _saying(turn) not in self._sayings:
            self.added(turn)

    def says(self, history: Sequence[ModelMessage]) -> bool:
        """Whether a history has just these turns."""
        return list(map(_saying, as_turns(history))) == self._sayings

    def waiting(self) -> list[Message]:
        """The model's last turn and its results, if it has a call that lacks one."""
        turns = self.turns
        last = turns[next((at for at in range(len(turns))[::-1] if _is_models(turns[at])), 0) :]
        return last[transcripts.open_calls_from(last) :]

    def follow(
        self,
        history: Sequence[ModelMessage],
        *,
        spoken: int,
        checked: bool = False,
        processed: bool = False,
        **options: Any,
    ) -> bool:
        """Make the session say what the history says. False if the history may not be used.

        Args:
            history: The run's messages.
            spoken: How many of the last turns are the user's own words, if they are new. Another
                new prompt comes from the step before it, or from the turns that it replaces.
            checked: Whether the session is known to be current, so that no change needs no request.
            processed: What is new was made by a processor, from any part of the history.
            **options: For `revise`.
        """
        stored: dict[_Saying, deque[Message]] = defaultdict(deque)
        for said, turn in zip(self._sayings, self.turns, strict=True):
            stored[said].append(turn)
        found = [each for message in history for each in _matched(message, stored)]
        if checked and [said for said, _, _ in found] == self._sayings:
            return True
        removed = any(not messages.is_instruction(t) for left in stored.values() for t in left)
        rest = [each for each in found if each[2] or not _is_state(each[1])]
        if not self._record(rest, spoken, removed=removed, processed=processed, **options):
            return False
        return len(rest) == len(found) or self._state(found)

    def _state(self, found: Sequence[_Found]) -> bool:
        """Add what capabilities state. Each cites its request and the model's turn before that."""
        if (made := self.run.follow(self.turns, summaries=())) is None:
            return False
        ids, step, parents = iter(made), list[str](), {}
        for at, (_, turn, known) in enumerate(found):
            step = [] if _is_models(turn) else step
            if known or not _is_state(turn):
                step.append(next(ids))
            else:
                parents[at] = step
        turns = [turn for _, turn, _ in found]
        if self.run.follow(turns, summaries=(), parents=parents) is None:
            return False
        self.turns, self._sayings = turns, [said for said, _, _ in found]
        return True

    def _record(
        self,
        found: Sequence[_Found],
        spoken: int,
        *,
        removed: bool,
        processed: bool,
        **options: Any,
    ) -> bool:
        """With `removed`, the history lacks some of the session's turns."""
        sayings, turns = [said for said, _, _ in found], [turn for _, turn, _ in found]
        new = [at for at, (_, _, known) in enumerate(found[: len(found) - spoken]) if not known]
        step = max((at for at, turn in enumerate(turns) if _is_models(turn)), default=len(turns))
        kept = max(set(range(len(turns) - spoken)).difference(new), default=-1)
        put_in = [p for p in new if p < min(kept, step) and not messages.is_instruction(turns[p])]
        derived = new if removed else put_in
        prompts = [p for p in new if p > step and messages.role(turns[p]) == "user" and not removed]
        # The agent's own code wrote or rewrote these, having seen the history.
        inputs = (p for p in new if self.turns and messages.voice(turns[p]) is Voice.INPUT)
        written = [
            p
            for p in inputs
            if messages.is_instruction(turns[p]) or (processed and p not in (*prompts, *put_in))
        ]
        if not (prompts or written) and sayings[: len(self._sayings)] == self._sayings:
            # Adding leaves alone what another run may have added meanwhile.
            if not self.run.show(turns[len(self._sayings) :], **options):
                return False
            self.turns, self._sayings = turns, sayings
            return True
        options["notes"] = written + [p for p in put_in if not (processed or _is_models(turns[p]))]
        if prompts:
            # They cite the step's results, which have ids only once they are recorded.
            if (made := self.run.follow(turns[: prompts[0]], summaries=derived, **options)) is None:
                return False
            options["parents"] = dict.fromkeys(prompts, made[step:])
        if self.run.follow(turns, summaries=derived, **options) is None:
            return False
        self.turns, self._sayings = turns, sayings
        return True


def mark(message: ModelMessage, session: str, version: str) -> None:
    """Say which version of which session a message belongs to."""
    message.metadata = {**(message.metadata or {}), _VERSION: version, _SESSION: session}


def marks(history: Sequence[ModelMessage]) -> dict[str, str]:
    """By the name of each session that a history has been in, the version that it is from.

    That is its first mark. But a message before that may be a summary which the application keeps
    apart, so then it is the oldest.
    """
    found: dict[str, str] = {}
    is_oldest = has_own_start(history)
    for message in history:
        if version := (metadata := message.metadata or {}).get(_VERSION):
            name = str(metadata.get(_SESSION) or message.conversation_id)
            first = found.setdefault(name, str(version))
            if is_oldest and version != first:
                found[name] = min(first, str(version), key=ids.place)
    return found


def start_of(history: Sequence[ModelMessage]) -> int:
    """The place of the first message that is more than system prompts."""
    said = (at for at, m in enumerate(history) if any(p.part_kind != _SYSTEM for p in m.parts))
    return next(said, len(history))


def has_own_start(history: Sequence[ModelMessage]) -> bool:
    """Whether that message bears no mark."""
    start = start_of(history)
    return start < len(history) and _VERSION not in (history[start].metadata or {})


def as_turns(history: Sequence[ModelMessage]) -> list[Message]:
    """Messages with each result and prompt apart, so that each can be revoked alone."""
    dumped = messages.as_json(ModelMessagesTypeAdapter.dump_python(list(history), mode="json"))
    return [turn for message in dumped for turn in _pieces(message)]


def as_messages(turns: Sequence[Message]) -> list[ModelMessage]:
    """Turns as Pydantic AI's messages. A rebuilt result loads a capability only if typed."""
    history, kinds = ModelMessagesTypeAdapter.validate_python(turns), dict[str, Any]()
    for message in history:
        if isinstance(message, ModelResponse):
            kinds = {c.tool_call_id: c.tool_kind for c in message.tool_calls if c.tool_kind}
        elif kinds:
            message.parts = [
                part.narrow_type(part, tool_kind=kinds.get(part.tool_call_id))
                if type(part) is ToolReturnPart
                else part
                for part in message.parts
            ]
    return history


def closed(turns: Sequence[Message]) -> list[Message]:
    """The turns as a new prompt may follow them, with a stand-in for each missing result."""
    if _are_paired(turns):
        return list(turns)
    return transcripts.well_formed([*turns, {"role": "user", "content": ""}])[:-1]


def outcome_of(result: Message) -> Outcome:
    """How a call ended that was handed out, going by its result."""
    part = result["parts"][0]
    if part["part_kind"] == "retry-prompt":
        return Outcome.FAILED
    return _OUTCOMES.get(part.get("outcome", "success"), Outcome.IN_DOUBT)


def _are_paired(turns: Sequence[Message]) -> bool:
    """Whether each call is directly followed by its result, so that `closed` has nothing to do."""
    due: set[str] = set()
    for turn in turns:
        if due and _is_models(turn):
            return False
        for part in turn.get("parts") or [{}]:
            kind, call = part.get("part_kind"), part.get("tool_call_id")
            if kind in ("tool-return", "retry-prompt") and part.get("tool_name"):
                if call not in due:
                    return False
                due.remove(call)
            elif kind is None or (due and not (_is_models(turn) or _is_delta(part))):
                return False
            elif kind == "tool-call":
                due.add(call)
    return not due


def _matched(message: ModelMessage, stored: dict[_Saying, deque[Message]]) -> Iterator[_Found]:
    """A message's turns, each taken from `stored` if it is there, and whether it was.

    A whole history is compared at each step, so a message that is one stored turn is not written
    as JSON.
    """
    shallow = {"kind": message.kind, "parts": [vars(part) for part in message.parts]}
    if same := stored.get(said := _saying(shallow)):
        yield said, same.popleft(), True
        return
    for turn in as_turns([message]):
        same = stored[said := _saying(turn)]
        yield (said, same.popleft(), True) if same else (said, turn, False)


def _saying(turn: Message) -> _Saying:
    """The same for two turns that say the same, whether or not their parts are JSON yet."""
    values = [turn.get("kind")]
    for part in turn.get("parts", [turn]):
        values += () if _is_delta(part) else map(part.get, SAYING)
    return tuple([v if v is None or type(v) is str else repr(v) for v in values])


def _pieces(message: Message) -> Iterator[Message]:
    bare = {name: value for name, value in message.items() if name not in _LEFT_OUT}
    if message["kind"] == "response":
        yield from [bare] if bare["parts"] else []
        return
    pieces: list[list[Any]] = []
    for part in message["parts"]:
        kind = part["part_kind"]
        if kind.startswith("instruction") or part.get("content") == transcripts.NO_RESULT:
            continue
        if _is_delta(part) and pieces:
            pieces[-1].append(part)
        else:
            pieces.append([part])
    yield from (bare | {"parts": parts} for parts in pieces)


def _is_delta(part: dict[str, Any]) -> bool:
    """Pydantic AI notes a change of tools or settings in a request that is recorded by then."""
    return str(part.get("part_kind")).endswith("-delta")


def _is_state(turn: Message) -> bool:
    """Pydantic AI works state out at each step, and adds what has changed to the request."""
    return any(part.get("base_kind") == "pydantic_ai.state" for part in turn.get("parts", ()))


def _is_models(turn: Message) -> bool:
    return turn.get("kind") == "response"
