"""The history that an application keeps itself and sends with a run, and how old that is."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from rescind.langgraph import _contents
from rescind.langgraph._graph import Loop
from rescind.langgraph._marks import id_of, mark_of, standing
from rescind.langgraph._threads import parent_of
from rescind_schema import ids

View = Sequence[BaseMessage]


class Caller:
    """Whoever started the run. Each method takes the messages of the agent that runs in `loop`."""

    def __init__(self, loop: Loop) -> None:
        self._loop = self.root = loop
        while outer := parent_of(self.root.config):
            self.root = outer

    @cached_property
    def given(self) -> View:
        """The messages in the run's input."""
        given = _contents.fields_of(self.root.input).get(_contents.MESSAGES, [])
        return _contents.as_messages(given) or []

    def sent(self, view: View) -> View:
        """The history that it has kept itself, as an interface may beside a thread."""
        if not self._loop.checkpointer:
            return self.earlier(view)
        if answered(view):
            return answered(self.given)
        return self.earlier(self.given) if len(view) > 1 else ()

    def earlier(self, view: View) -> View:
        """All before the new prompt. A message just before that may be a summary."""
        start = len(answered(view))
        said = (at for at in range(start, len(view)) if "note" not in mark_of(view[at]))
        asks = [at for at in said if isinstance(view[at], HumanMessage)]
        return view[: asks[-2] + 1 if len(asks) > 1 and self._loop is self.root else start]

    def in_order(self, view: View) -> View:
        """A thread puts last the messages that it has lost and is sent again. They go back."""
        sent = {id_of(message): place for place, message in enumerate(answered(self.given))}
        places = [sent.get(id_of(message), -1) for message in view]
        ranks = [
            own if own >= 0 else most
            for own, most in zip(places, accumulate(places, max), strict=True)
        ]
        return [view[at] for at in sorted(range(len(view)), key=ranks.__getitem__)]

    def version(self, view: View, session: str) -> str:
        """The version of the session that these messages are from.

        That is their first mark, from before any hook trimmed them. But a message before the first
        prompt may be a summary which the application keeps apart, so then it is the oldest.
        """
        names = set(map(id_of, self.given))
        whole = (*(message for message in view if id_of(message) not in names), *self.given)
        marks = (each for each in map(mark_of, whole) if "version" in each)
        held = (
            str(each.get("since") or each["version"] if began == session else began)
            for each in marks
            if (began := each.get("session", session))
        )
        is_oldest = self.has_own_start(view)
        return min(held, key=ids.place, default=session) if is_oldest else next(held, session)

    def has_whole_graph(self, view: View) -> bool:
        """Whether a node was given the messages of its whole graph, at the start of a run."""
        channel = self.root.channels.get(_contents.MESSAGES)
        held = channel.get() if channel and channel.is_available() else ()
        names = set(map(id_of, standing([m for m in held if isinstance(m, BaseMessage)])))
        is_asked = bool(view) and isinstance(view[-1], HumanMessage)
        return is_asked and bool(names) and names.issubset(map(id_of, view))

    def has_own_start(self, view: View) -> bool:
        return _begins_with_aside(view) and _begins_with_aside(self.given)


def answered(view: View) -> View:
    """The messages up to the model's last, or to the last that it is known to have answered."""
    ends = (
        place + 1
        for place, message in enumerate(view)
        if isinstance(message, AIMessage) or "version" in mark_of(message)
    )
    return view[: max(ends, default=0)]


def _begins_with_aside(view: View) -> bool:
    said = (message for message in view if not isinstance(message, SystemMessage))
    first, second = next(said, None), next(said, None)
    is_aside = isinstance(first, AIMessage) or isinstance(second, HumanMessage)
    return first is not None and is_aside and "version" not in mark_of(first)
