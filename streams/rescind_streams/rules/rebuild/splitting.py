"""A tainted session, cut before its first tainted item.

Agents that wait for each other are rebuilt in many passes. So that a pass costs only its own
stretch, the rest of the timeline is handled as ids, and is read only where it is needed.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile

from rescind_schema import messages
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.timeline import (
    PROMPTS,
    Item,
    Timeline,
    actions_answered,
    message_of,
)
from rescind_streams.rules.rebuild.remains import Remains
from rescind_streams.state.tables import Tables

#: Of a prefix that an earlier pass has made, so many turns are enough to tell the dialect.
_RECENT_TURNS = 32


class Split(Remains):
    """A session's timeline in three parts.

    Args:
        ends_before: Given an item that opens an exchange and its place in the suffix, whether the
            suffix ends there. By default it goes to the end.

    Attributes:
        ids: The whole timeline.
        done: How many of those are the clean prefix.
        suffix: The items to rebuild.
        rest: The ids after those, which are left as they are.
        is_continued: The prefix is an earlier pass's work, and nothing has touched it since.
    """

    def __init__(
        self,
        tables: Tables,
        session: rows.Session,
        ends_before: Callable[[Item, int], bool] | None = None,
    ) -> None:
        super().__init__(tables, session)
        self.ids = list(Timeline(tables, session).ids())
        begun = tables.find(rows.Rebuild, session.rebuild)
        whole = begun.whole if begun else None
        untouched = begun and not (begun.aged or session.revision or session.tainted_by > begun.id)
        if untouched and whole is not None:
            self.done = whole
        else:
            self.done = sum(1 for _ in takewhile(self._is_clean, self.walk(self.ids[:whole])))
        self._drop_preamble()
        self.is_continued = bool(untouched) and self.done == whole
        later = self.walk(self.ids[self.done :])
        self.suffix = list(self._exchanges(later, ends_before) if ends_before else later)
        self.rest = self.ids[self.done + len(self.suffix) :]

    def walk(self, ids: list[int]) -> Iterator[Item]:
        return Timeline(self.tables, self.session, ids).walk()

    def kept(self) -> Iterator[Node]:
        """The turns of the prefix, from the last back."""
        return Timeline(self.tables, self.session, self.ids[: self.done]).turns(reverse=True)

    @property
    def tail(self) -> str:
        """Changes with each new turn, rebuild, or cascade that reaches the session."""
        session = self.session
        last = next(Timeline(self.tables, session, self.ids).turns(reverse=True), session)
        return f"{session.base}.{session.tainted_by}.{last.id}"

    @cached_property
    def dialect(self) -> str:
        if self.is_continued:
            turns: list[Item] = [*list(islice(self.kept(), _RECENT_TURNS))[::-1], *self.suffix]
        else:
            turns = list(self.walk(self.ids))
        said = [message_of(self.tables, turn) for turn in turns if isinstance(turn, Node)]
        return messages.dialect_of(said)

    @cached_property
    def runs(self) -> dict[int, list[Node]]:
        """The suffix's stretches of one agent's model and its tools, each by its first turn."""
        runs: dict[int, list[Node]] = {}
        run: list[Node] = []
        speaker = None
        for turn in (item for item in self.suffix if isinstance(item, Node)):
            if turn.voice in PROMPTS or turn.summary:
                run, speaker = [], None
                continue
            if turn.voice is Voice.MODEL:
                previous, speaker = speaker, self.speaker([turn])
                run = run if previous in (None, speaker) else []
            if not run:
                runs[turn.id] = run
            run.append(turn)
            if self.kept_input(turn):
                run, speaker = [], None
        return runs

    def results(self) -> Iterator[tuple[Node, Node]]:
        """Each action that the suffix answers, and the turn that answers it."""
        for item in self.suffix:
            if isinstance(item, Node) and item.voice is Voice.RESULT:
                yield from ((action, item) for action in actions_answered(self.tables, item))

    def _exchanges(
        self, items: Iterable[Item], ends_before: Callable[[Item, int], bool]
    ) -> Iterator[Item]:
        in_a_call = is_asked = False
        for place, item in enumerate(items):
            opens = item.voice in PROMPTS if isinstance(item, Node) else not in_a_call
            if opens and place and not is_asked and ends_before(item, place):
                return
            if isinstance(item, Node):
                is_asked = item.voice in PROMPTS
                in_a_call = item.voice not in PROMPTS and not messages.is_reply(
                    message_of(self.tables, item)
                )
            yield item

    def _drop_preamble(self) -> None:
        """Reasoning is valid only before the item that it led to, and so goes with that."""
        for turn in self.kept():
            if not messages.is_preamble(message_of(self.tables, turn)):
                return
            self.done = self.ids.index(turn.id)

    def _is_clean(self, item: Item) -> bool:
        if isinstance(item, Given):
            return self.clean(item.records) == item.records
        return not item.tainted
