"""Putting a conversation together again from the spans of its traces.

Each call to a model repeats the history, and a tool's run is told twice: by its own span, and by
the next call's input. Each message is kept once, with the time at which it first appeared. The
messages are in OpenTelemetry's dialect.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from rescind_schema import messages
from rescind_schema.messages import Call, Message
from rescind_schema.values import canonical
from rescind_services.importers.chats import Conversation, Turn, unread

DIALECT = "opentelemetry"


@dataclass(frozen=True, kw_only=True)
class Span:
    """What a call to a model and a run of a tool have in common.

    Attributes:
        place: Where it is in its file, for errors.
        id: With `trace`, tells a span that was exported twice from two spans.
        trace: The id of its trace.
        conversation: The id that joins several traces, if it has one.
        agent: The name of the agent that it belongs to, if it has one.
        start: When it began.
        end: When it ended.
    """

    place: str
    id: str | None
    trace: str
    conversation: str | None
    agent: str | None = None
    start: datetime | None
    end: datetime | None


@dataclass(frozen=True, kw_only=True)
class Generation(Span):
    """One call to a model.

    Attributes:
        given: What the model was shown.
        made: What it answered.
    """

    given: list[Message]
    made: list[Message]


@dataclass(frozen=True, kw_only=True)
class ToolRun(Span):
    """One run of a tool.

    Attributes:
        call: The call, whose id is empty if the span does not give it.
        result: What the tool returned, or None if that was not recorded.
        failed: The span ended in an error.
    """

    call: Call
    result: Any
    failed: bool


def conversations(spans: Iterable[Span]) -> Iterator[Conversation]:
    """One for each conversation's id, and one for each trace that has none."""
    distinct = list({(span.trace, span.id or span.place): span for span in spans}.values())
    joined = {span.trace: span.conversation for span in distinct if span.conversation}
    groups: dict[str, list[Span]] = defaultdict(list)
    for span in distinct:
        groups[span.conversation or joined.get(span.trace, span.trace)].append(span)
    for name, group in groups.items():
        # By their ends, so that what a tool did within its run comes before its result.
        if all(span.end or span.start for span in group):
            group.sort(key=lambda span: span.end or span.start or datetime.max)  # noqa: DTZ901
        thread = _Thread(group)
        for span in group:
            thread.take(span)
        yield Conversation(group[0].place, name, thread.turns)


@dataclass
class _Thread:
    spans: list[Span]
    turns: list[Turn] = field(default_factory=list)
    _waiting: list[Call] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)
    #: The trace in which each message was last added.
    _traces: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._several_agents = len({span.agent for span in self.spans} - {None}) > 1

    def take(self, span: Span) -> None:
        if isinstance(span, ToolRun):
            self._take_run(span)
        elif isinstance(span, Generation):
            for message in (*span.given, *span.made):
                unread.check(message, span.place)
            self._take_input(span)
            for message in span.made:
                self._add(span, message, span.end)

    def _take_input(self, span: Generation) -> None:
        given = [piece for message in span.given for piece in messages.split(message)]
        replies = [n for n, message in enumerate(given) if messages.role(message) == "assistant"]
        counts: Counter[str] = Counter()
        for position, message in enumerate(given):
            counts[mark := _mark(message)] += 1
            # Where the history is cut, a user who says "yes" again is known by the new trace.
            latest = position > max(replies, default=-1) and messages.role(message) == "user"
            if counts[mark] > self._counts[mark] or (latest and self._traces[mark] != span.trace):
                self._add(span, message, span.start)

    def _take_run(self, run: ToolRun) -> None:
        # A span may spell a tool's name in another way than the model did, such as with a prefix.
        same_id = [call for call in self._waiting if call.id and call.id == run.call.id]
        same_tool = [call for call in self._waiting if call.tool == run.call.tool]
        same_call = [call for call in same_tool if call.arguments == run.call.arguments]
        best = [call for call in same_id if call in same_tool] or same_call or same_tool or same_id
        if (call := next(iter(best), None)) is None:
            call = run.call._replace(id=run.call.id or run.id or run.place)
            self._add(run, messages.say(DIALECT, "assistant", "", [call])[0], run.start)
        result = self._shown(call, run) if run.result is None else run.result
        self._add(run, messages.answer(call, result, error=run.failed), run.end)

    def _shown(self, call: Call, run: ToolRun) -> Any:
        """The result of a call as a model was later shown it."""
        later = self.spans[self.spans.index(run) :]
        given = (m for span in later if isinstance(span, Generation) for m in reversed(span.given))
        return next((r.content for m in given for r in messages.results(m) if r.id == call.id), "")

    def _add(self, span: Span, message: Message, time: datetime | None) -> None:
        from_agent = self._several_agents and messages.role(message) in ("assistant", "tool")
        self.turns.append(Turn(span.place, message, time, span.agent if from_agent else None))
        self._counts[mark := _mark(message)] += 1
        self._traces[mark] = span.trace
        answered = {result.id for result in messages.results(message)}
        self._waiting = [call for call in self._waiting if call.id not in answered]
        self._waiting += messages.calls(message)


def _mark(message: Message) -> str:
    """What stays the same when a message is repeated. A result's content may be spelt anew."""
    if results := messages.results(message):
        return canonical([result.id for result in results])
    calls = [call[:3] for call in messages.calls(message)]
    return canonical([messages.role(message), messages.said(message), calls])
