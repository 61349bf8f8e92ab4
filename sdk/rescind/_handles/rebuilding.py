"""Rebuilding a session, a model turn at a time, or a quarantined memory."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping
from copy import deepcopy
from importlib import import_module
from typing import Any, TypedDict, Unpack, cast

from rescind import _memorizing
from rescind._client.channel import Channel
from rescind._handles.acting import Tool, as_content
from rescind_schema import limits, messages
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Rebuilt, Record
from rescind_schema.errors import Invalid, SessionTainted
from rescind_schema.messages import Call, Message
from rescind_schema.messages.summaries import window
from rescind_schema.stored.vocabulary import Effect, Outcome
from rescind_schema.values import canonical

Generate = Callable[[list[Message]], Any]
"""A chat model: takes messages, and returns the next one or a list of Responses API items."""

_REWRITE = "Write a short {kind} from these notes. Use only what they say.\n\n{notes}"
#: A rebuild starts again when the session changes under it, but not for ever.
_ATTEMPTS = 5
NOT_RUN = "Not run: this call has no result that may be replayed."


class Certificate(TypedDict, total=False):
    """What the maker of a rebuild reports about it. `Rebuilt` has the same fields."""

    model: str | None
    """The model that wrote the turns."""
    mode: str | None
    """The way in which the session was replayed."""
    tokens_reused: int
    """How many tokens were taken from the model's cache."""
    tokens_recomputed: int
    """How many tokens had to be computed again."""
    cache: str | None
    """What became of the model's cache of the tainted turns."""
    turns_cut_short: int
    """How many of the new turns ran into the limit on their length."""


class Rebuilding:
    """A session's rebuild that you drive one turn at a time. `chat.rebuilding()` returns one.

    While `prompt` is not None, `feed` it the model's answer. Then `commit`. Nothing is written
    before that, and no tool is run except those declared as `read`.
    """

    def __init__(self, channel: Channel, plan: queries.Plan, tools: Mapping[str, Tool]) -> None:
        self._channel, self._plan, self._tools = channel, plan, tools
        self._messages = list(plan.prefix)
        self._draft: Message | None = None
        self._suffix: list[dict[str, Any]] = []
        self._calls_seen: Counter[tuple[str, str]] = Counter()
        self._script = self._play()
        self._waiting = next(self._script, False)

    @property
    def prompt(self) -> list[Message] | None:
        """The messages to show the model next, or None when it is time to `commit`."""
        return deepcopy(window(self._messages)) if self._waiting else None

    @property
    def messages(self) -> list[Message]:
        """The rebuilt transcript so far."""
        return self._messages

    @property
    def draft(self) -> Message | None:
        """For the operator: what the model said at this point the first time."""
        return self._draft

    @property
    def kept(self) -> list[Message]:
        """The messages before the first tainted turn."""
        return self._plan.prefix

    @property
    def version(self) -> str:
        """Names the state of the session that this rebuild started from."""
        return self._plan.version

    def feed(self, message: Message | list[Message]) -> None:
        """Add the model's answer to `prompt`.

        Args:
            message: One message, or a list of Responses API items. If it is in another dialect than
                the session, it is translated.
        """
        self._resume(messages.model_turn(message, self._plan.dialect))

    def skip(self) -> None:
        """Leave out the model's turns until the next user's or system turn."""
        self._resume([])

    def commit(self, /, **certificate: Unpack[Certificate]) -> Rebuilt | None:
        """Make the rebuilt transcript the session's own.

        Args:
            **certificate: What to record about how it was made: see `Certificate`.

        Returns:
            The certificate, or None if the session has changed meanwhile. Then start again.
        """
        if self._waiting:
            raise Invalid("the rebuild still waits for a turn of the model")
        return self._channel.send(
            commands.CommitRebuild,
            version=self._plan.version,
            suffix=self._suffix,
            certificate=certificate,
        )

    def fail(self, cause: str) -> None:
        """For the operator: record why the rebuild failed. `pending` then shows that.

        Args:
            cause: What went wrong.
        """
        self._channel.send(commands.FailRebuild, cause=cause)

    def _resume(self, turn: list[Message]) -> None:
        try:
            self._script.send(turn)
        except StopIteration:
            self._waiting, self._draft = False, None

    def _play(self) -> Generator[bool, list[Message], None]:
        for position, place in self._plan.unanswered:
            self._shadow(messages.calls(self._plan.prefix[position])[place])
        for step in self._plan.steps:
            if isinstance(step, queries.Run):
                yield from self._model_turns(step)
            else:
                self._suffix.append({"type": "kept", "id": step.id})
                self._messages += [step.message] if step.message else []

    def _model_turns(self, run: queries.Run) -> Generator[bool, list[Message], None]:
        """Let the model go on until it has replied as often as it did, answering its calls."""
        most = run.turns + (0 if run.unfinished else limits.REBUILD_EXTRA_TURNS)
        replies_left = run.replies + run.unfinished
        for made in range(most):
            self._draft = run.drafts[made] if made < len(run.drafts) else None
            if not (turn := (yield True)):
                return
            self._suffix += ({"type": "generated", "message": message} for message in turn)
            self._messages += turn
            calls = [call for message in turn for call in messages.calls(message)]
            if not (run.waiting and made == most - 1):
                for call in calls:
                    self._shadow(call)
            replies_left -= not calls and messages.is_reply(turn[-1])
            if not replies_left:
                return

    def _shadow(self, call: Call) -> None:
        signature = call.tool, canonical(call.arguments)
        recording = self._channel.send(
            queries.Shadow,
            tool=call.tool,
            arguments=call.arguments,
            occurrence=self._calls_seen[signature],
        )
        self._calls_seen[signature] += 1
        outcome = Outcome.REPLAYED
        if recording:
            message = messages.answer(call, recording.content, error=recording.error)
        elif self._may_run(call):
            content = as_content(_as_function(self._tools[call.tool])(**call.arguments))
            message = messages.answer(call, messages.fitted(call, content))
        else:
            message, outcome = messages.answer(call, NOT_RUN), Outcome.WITHHELD
        replays = recording.turn if recording else None
        self._suffix.append(
            {"type": "shadowed", "message": message, "outcome": outcome, "replays": replays}
        )
        self._messages.append(message)

    def _may_run(self, call: Call) -> bool:
        return (
            call.tool in self._tools
            and isinstance(call.arguments, dict)
            and self._channel.send(queries.GetTool, name=call.tool)["effect"] == Effect.READ
        )


def _as_function(tool: Tool) -> Tool:
    """The Agents SDK's function tools are not functions."""
    if not hasattr(tool, "on_invoke_tool"):
        return tool
    return cast(Tool, import_module("rescind.openai_agents._tools").as_function(tool))


def rebuild_session(
    channel: Channel,
    generate: Generate | None,
    tools: Mapping[str, Tool],
    *,
    until: str | None = None,
) -> Rebuilt | None:
    """None if the channel's session is not tainted."""
    for _ in range(_ATTEMPTS):
        if (plan := channel.send(queries.PlanRebuild, until=until)) is None:
            return None
        rebuilding = Rebuilding(channel, plan, tools)
        while (prompt := rebuilding.prompt) is not None:
            if generate is None:
                rebuilding.skip()
            else:
                rebuilding.feed(generate(prompt))
        if rebuilt := rebuilding.commit():
            return rebuilt
    raise SessionTainted(f"session {channel.session} kept changing while it was rebuilt; try again")


def rebuild_memory(
    channel: Channel, record: str, generate: Generate, *, healing: str | None = None
) -> Record | None:
    """The model is shown the clean sources, and nothing of the memory but its kind."""
    if (recipe := channel.send(queries.PlanMemory, record=record, healing=bool(healing))) is None:
        return None
    text = (
        _rewrite(channel.send(queries.Get, id=record), recipe.notes, generate)
        if recipe.notes
        else None
    )
    if text == "":
        return None
    return channel.send(
        commands.RebuildMemory, record=record, sources=recipe.sources, text=text, healing=healing
    )


def _rewrite(old: Record, notes: list[str], generate: Generate) -> str:
    """Empty if the memory came from a reply that says nothing without what was taken back."""
    if queries.is_memorized(old.subject):
        return _memorizing.resolve(generate, notes)
    ask = _REWRITE.format(kind=old.kind, notes="\n".join(f"- {note}" for note in notes))
    if not (text := words_of(generate([{"role": "user", "content": ask}]))):
        raise Invalid(f"the model wrote no text for {old.id}")
    return text


def words_of(reply: Any) -> str:
    """What a model said, in whichever dialect."""
    items = reply if isinstance(reply, list) else [reply]
    return "\n".join(messages.said(messages.as_dict(item)) for item in items).strip()
