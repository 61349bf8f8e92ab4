"""The loop that rebuilds a session, with the sessions that it waits for, and rebuilding a memory.

A session's rebuild stops where it needs words that another tainted session has yet to say again.
It commits what it has, the other takes its turn, and so on until all are whole.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from rescind import _memorizing
from rescind._client.channel import Channel
from rescind._handles.acting import Tool
from rescind._handles.rebuilding import Certificate, Rebuilding
from rescind.models import Model, words_of
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Rebuilt, Record
from rescind_schema.errors import Invalid, NotFound, SessionTainted
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import Copy

#: A pass starts again when its session changes under it, but not for ever.
ATTEMPTS = 5
#: A pass that goes on from another is planned this far. It doubles while nothing is waited for.
_PASS_TURNS = 8
_REWRITE = "Write a short {kind} from these notes. Use only what they say.\n\n{notes}"


class Speaker(NamedTuple):
    """An agent's model, and the tools that a rebuild may run for it if they only read."""

    generate: Model
    tools: Mapping[str, Tool]


class Rebuilds:
    """Iterate over it, and answer the `prompt` of each `Rebuilding` that it gives.

    Args:
        channel: That of the session to rebuild.
        tools: The tools for a turn, given the id of its session and the name of its agent.
        serves: Whether another session may be rebuilt too. If not, its words are withdrawn.
        until: Rebuild the first session only as far as the exchange that wrote this record.

    Attributes:
        session: The id of the session that the latest `Rebuilding` belongs to.
        rebuilt: The certificate of each session that is done, by its id.
        copy: The application's own history of the first session, if it keeps one.
    """

    def __init__(
        self,
        channel: Channel,
        tools: Callable[[str, str | None], Mapping[str, Tool]],
        serves: Callable[[queries.Awaited], bool],
        until: str | None = None,
    ) -> None:
        assert channel.session is not None
        self._first = self.session = channel.session
        self._tools, self._serves, self._until = tools, serves, until
        #: The sessions that have been taken up and are not done.
        self._open = {channel.session: channel}
        #: Those that got nowhere since the last commit. Two of them must not wait for each other.
        self._stalled: set[str] = set()
        #: For each that is part of the way: its last commit, and the pass that has its messages.
        self._begun: dict[str, tuple[str | None, Rebuilding]] = {}
        self.rebuilt: dict[str, Rebuilt] = {}
        self.copy: Copy | None = None

    def __iter__(self) -> Iterator[Rebuilding]:
        while self._open:
            channel = self._open[self.session]
            try:
                awaited = yield from self.take_turn(channel)
            except NotFound:
                if self.session == self._first:
                    raise
                awaited = None  # It was erased meanwhile.
            if awaited:
                agent = channel.agent and awaited.agent
                self.session = awaited.session
                self._open.setdefault(
                    self.session, channel.within(agent=agent, session=self.session)
                )
            else:
                del self._open[self.session]
                self._stalled.clear()
                self.session = next(reversed(self._open), self._first)

    def began(self, rebuilding: Rebuilding) -> None:
        """Called when a pass begins."""

    def holds(self, rebuilding: Rebuilding) -> bool:
        """False if a pass is already known to be out of date."""
        return True

    def certificate(self) -> Certificate:
        """What to record of the pass that is about to commit."""
        return {}

    def take_turn(self, channel: Channel) -> Generator[Rebuilding, None, queries.Awaited | None]:
        """Rebuild a session as far as it can be. Returns the session that it then waits for."""
        until, copy = (self._until, self.copy) if self.session == self._first else (None, None)
        turns, failures = _PASS_TURNS, 0
        while failures < ATTEMPTS:
            follows, earlier = self._begun.pop(self.session, (None, None))
            plan = channel.send(queries.PlanRebuild, until=until, follows=follows, turns=turns)
            if plan is None:
                return None
            tools = partial(self._tools, self.session)
            rebuilding = Rebuilding(channel, plan, tools, self._waits_for, copy, earlier)
            self.began(rebuilding)
            while rebuilding.prompt is not None and self.holds(rebuilding):
                yield rebuilding
            awaited = rebuilding._awaited
            if awaited and not rebuilding._advances(rebuilding._stop):
                self._stalled.add(self.session)
                self._begun[self.session] = follows, rebuilding
                return awaited
            made = rebuilding.commit(**self.certificate()) if rebuilding.prompt is None else None
            if made is None:
                failures += 1
                continue
            self._stalled.clear()
            if not (awaited or (plan.follows and plan.is_partial)):
                self.rebuilt[self.session] = made
                return None
            self._begun[self.session], turns = (made.id, rebuilding), 2 * turns
            if awaited:
                return awaited
        raise SessionTainted(
            f"session {self.session} kept changing while it was rebuilt; try again"
        )

    def _waits_for(self, awaited: queries.Awaited, advanced: bool) -> bool:
        if awaited.session in self._stalled and not advanced:
            return False
        return awaited.session in self._open or self._serves(awaited)


class Cast(Rebuilds):
    """Rebuilds in which each agent's own model speaks, as far as the caller has it.

    Args:
        channel: That of the session to rebuild.
        own: Speaks for that session's agents, unless `others` has them.
        others: Gives an agent's model and tools, or None.
        until: As for `Rebuilds`.
        helpers: Gives them for one session of an agent that `others` does not have.
    """

    def __init__(
        self,
        channel: Channel,
        own: Speaker,
        others: Callable[[str], Speaker | None],
        until: str | None = None,
        helpers: Callable[[Channel], Speaker | None] = lambda session: None,
    ) -> None:
        super().__init__(channel, self._tools_of, self._take_up, until)
        self._channel, self._helpers = channel, helpers
        self._others, self._hosts = others, {self.session: own}

    def speaker(self, session: str, agent: str | None) -> Speaker:
        """Who writes an agent's turns in a session."""
        return (self._others(agent) if agent else None) or self._hosts[session]

    def _tools_of(self, session: str, agent: str | None) -> Mapping[str, Tool]:
        return self.speaker(session, agent).tools

    def _take_up(self, awaited: queries.Awaited) -> bool:
        theirs = self._channel.within(agent=awaited.agent, session=awaited.session)
        if speaker := self._others(awaited.agent) or self._helpers(theirs):
            self._hosts.setdefault(awaited.session, speaker)
        return speaker is not None


def rebuild_session(
    channel: Channel,
    generate: Model | None,
    tools: Mapping[str, Tool],
    others: Callable[[str], Speaker | None] = lambda agent: None,
    *,
    until: str | None = None,
) -> Rebuilt | None:
    """None if the channel's session is not tainted. Without `generate`, its turns are dropped."""
    cast = Cast(channel, Speaker(generate or _say_nothing, tools), others, until)
    for rebuilding in cast:
        speaker = cast.speaker(cast.session, rebuilding.agent)
        rebuilding.feed(speaker.generate(rebuilding.prompt or []))
    return cast.rebuilt.get(channel.session or "")


def _say_nothing(prompt: list[Message]) -> list[Message]:
    return []


def rebuild_memory(
    channel: Channel, record: str, generate: Model, *, healing: str | None = None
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


def _rewrite(old: Record, notes: list[str], generate: Model) -> str:
    """Empty if the memory came from a reply that says nothing without what was taken back."""
    if queries.is_memorized(old.subject):
        return _memorizing.resolve(generate, notes)
    ask = _REWRITE.format(kind=old.kind, notes="\n".join(f"- {note}" for note in notes))
    if not (text := words_of(generate([{"role": "user", "content": ask}]))):
        raise Invalid(f"the model wrote no text for {old.id}")
    return text
