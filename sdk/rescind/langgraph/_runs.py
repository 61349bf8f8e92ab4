"""Following each run of a graph from the checkpoint that it loaded through those that it puts.

A checkpoint's key has to cover the state that the run began with, and all that the session was
given since. As a rule the ledger is asked for it each time, and told the texts that are new.

An agent with `Middleware` needs no such request. Its run's first key, which came with the loading,
covers the user's message. The later ones come with the turns of the model and the tools.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock, RLock
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import Send

from rescind._client import quotes
from rescind._handles.agent import Session
from rescind._handles.seals import new_secret
from rescind.langgraph import _contents
from rescind.langgraph._contents import MESSAGES, Values, fingerprint
from rescind.langgraph._graph import setting, thread_of
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.api.commands import Seal

Holds = dict[str, list[str]]

#: Checkpoints whose run is remembered. A run that was forgotten is taken to hold all that its
#: session has ever seen, which is safe.
_REMEMBERED = 4_000
#: The text that one key's record takes, at up to four bytes a character.
_HELD_CHARS = limits.RECORD_BYTES // 5
#: Where a longer text is cut, its parts overlap by as much as anyone would search for.
_OVERLAP_CHARS = 1024
#: How long a checkpoint waits for a key that is to come with the gate's answer.
_PATIENCE_SECONDS = 0.05


@dataclass(eq=False)
class Run:
    """One run of a graph and its subgraphs, or one update of its state.

    Attributes:
        open: Opens its session, if the loading did not.
        after: The keys that its next key grows from.
        since: Where the space stood when it loaded its state, until it has a key of its own.
        attended: Its graph is an agent with `Middleware`.
        behind: Its state is an older one than the thread's latest, which was withheld.
        edits: The messages that a caller has edited (True) or removed meanwhile, by their ids.
        noted: The ledger has the texts of the state that it loaded.
        vouches: The key of the state that it loaded, if that was sealed.
        staged: What its caller supplied, until a checkpoint stores that.
        reduced: The channels that merge a write with what they hold, if that is known.
    """

    open: Callable[[], Session]
    after: list[str] = field(default_factory=list)
    since: str | None = None
    attended: bool = False
    behind: bool = False
    edits: dict[str, bool] = field(default_factory=dict)
    noted: bool | None = None
    vouches: str | None = None
    staged: list[Any] = field(default_factory=list)
    reduced: frozenset[str] = frozenset({MESSAGES})
    #: The writes of an `update_state`, which come before its checkpoint. None in a real run.
    updates: list[tuple[str, Any]] | None = None
    #: The handle is kept so that a run which outlives its erasure opens no new session.
    chat: Session | None = None
    key: Seal | None = None
    due: "Due | None" = None
    #: The ids of the checkpoints that hold the input of its graph or a subgraph.
    openings: set[str] = field(default_factory=set)
    lock: RLock = field(default_factory=RLock)
    _first: Seal | None = None
    #: The messages and texts that `key` covers.
    _known: set[int] = field(default_factory=set)
    #: The inputs under its first key. The ledger is owed their texts unless they become turns.
    _inputs: dict[int, list[str]] = field(default_factory=dict)
    _turns: set[int] = field(default_factory=set)

    def begin(self, key: Seal) -> None:
        """Take a first key, which goes with the inputs that follow it."""
        self._first = key
        self._advance(key)

    def grow_from(self, keys: Iterable[str]) -> None:
        """Say that its state now holds what these keys cover."""
        self.after = list(dict.fromkeys([*self.after, *keys]))

    def loaded(self, values: Values) -> None:
        """Say that the ledger has the texts of these values, under a key that it grows from."""
        found = (piece for channel, value in values for piece in _contents.pieces(channel, value))
        self._known.update(map(_contents.name_of, found))

    def recorded(self, messages: Iterable[BaseMessage]) -> None:
        """Say that these messages are turns of the session."""
        self._turns.update(map(fingerprint, messages))

    def owed(self) -> list[str]:
        """The texts of inputs that are sealed, and that the ledger does not have."""
        return [t for name, said in self._inputs.items() if name not in self._turns for t in said]

    def session(self) -> Session:
        self.chat = self.chat or self.open()
        return self.chat

    def key_for(
        self, values: Values, *, inputs: bool = False, opening: bool = False, prompt: bool = False
    ) -> Seal:
        """A key for its state, once that has these values.

        Args:
            values: What is written, by channel.
            inputs: The caller gave them.
            opening: No node of the graph has run yet, so none has read anything.
            prompt: The run may end here, so the ledger is to get whatever it is owed.
        """
        with self.lock:
            values = list(values)
            if inputs and (self.attended or opening) and self.key is self._first is not None:
                self._take_inputs(values)
            may_skip = (self.attended or opening) and not (prompt and self.owed())
            if may_skip and self.key and all(self._covers(*each) for each in values):
                return self.key
            return self._issue(self._news(values), inputs=inputs and self._first is None)

    def fresh_key(self) -> Seal:
        """A key that covers all that its session has been given by now."""
        with self.lock:
            return self._issue({})

    def supply(self, values: Values) -> list[Seal]:
        """A key for each of these values, which the state then grows from."""
        with self.lock:
            wanted = [self._to_supply(channel, value) for channel, value in values]
            key = self._issue({}, supplied=wanted, inputs=self._first is None)
            pairs = zip(key.supplied, wanted, strict=True)
            return [Seal(id=id, secret=str(each["secret"])) for id, each in pairs]

    @contextmanager
    def riding(self) -> Iterator["Rider"]:
        """A block that adds turns, and has the next key issued in the same request."""
        with self.lock:
            holds, *more = _pages({MESSAGES: self.owed()})
            rides = self.attended and self.key and not more
            seal = {"secret": new_secret(), "after": self.after, "holds": holds} if rides else None
            yield (rider := Rider(seal))
            if seal and rider.last:
                self._advance(Seal(id=rider.last, secret=str(seal["secret"])))
                self._inputs.clear()
                self._known |= self._turns

    def _to_supply(self, channel: str, value: Any) -> dict[str, Any]:
        found = list(_contents.pieces(channel, value))
        texts = [text for piece in found for text in _contents.texts(piece)]
        self._known.update(map(_contents.name_of, found))
        if channel != MESSAGES:
            # The session is to read the records that it quotes, as for an agent's instructions.
            through = self.session()._channel
            prompt = {"session": through.session, "setup": {"instructions": "\n".join(texts)}}
            quotes.cite(through.space, prompt, through.send)
        wanted: dict[str, Any] = {}
        for page in _pages({channel: texts}):
            after = self._issue({}, supplied=[wanted]).supplied[0] if wanted else None
            wanted = {"secret": new_secret(), "holds": page, "inputs": channel == MESSAGES}
            wanted["after"] = after
        return wanted

    def _take_inputs(self, values: Values) -> None:
        for channel, value in values:
            given = _contents.fields_of(value) if channel == START else {channel: value}
            for message in _contents.as_messages(given.get(MESSAGES, [])) or ():
                if (name := fingerprint(message)) not in self._known:
                    self._inputs[name] = _contents.texts(message)
                    self._known.add(name)

    def _covers(self, channel: str, value: Any) -> bool:
        """Any other value may have been worked out from a read that the key does not cover."""
        if value is None or (isinstance(value, list) and not value):
            return True
        if channel == START:
            given = _contents.fields_of(value)
            return given.keys() == {MESSAGES} and self._covers(MESSAGES, given[MESSAGES])
        if channel == MESSAGES:
            said = _contents.as_messages(value) or ()
            words = (message for message in said if message.type != "remove")
            return bool(said) and all(fingerprint(message) in self._known for message in words)
        # An agent hands each call of its latest message to its tools.
        sends = value if isinstance(value, list) else [value]
        return all(isinstance(send, Send) and send.node == "tools" for send in sends)

    def _news(self, values: Values) -> Holds:
        holds: Holds = {}
        for channel, value in values:
            given = _contents.fields_of(value) if channel == START else {}
            for name, inner in (given or {channel: value}).items():
                for piece in _contents.pieces(name, inner):
                    if (known := _contents.name_of(piece)) not in self._known:
                        self._known.add(known)
                        if known not in self._turns:
                            holds.setdefault(str(name), []).extend(_contents.texts(piece))
        return holds

    def _issue(self, holds: Holds, **fields: Any) -> Seal:
        holds[MESSAGES] = [*self.owed(), *holds.get(MESSAGES, ())]
        try:
            for page in _pages(holds):
                key = self.session()._channel.send(
                    commands.IssueSeal,
                    secret=new_secret(),
                    after=self.after,
                    since=self.since,
                    holds=page,
                    **fields,
                )
                self._advance(key)
        except BaseException:
            self._known.clear()
            raise
        self._inputs.clear()
        return key

    def _advance(self, key: Seal) -> None:
        self.key, self.after, self.since = key, [key.id], None


@dataclass
class Rider:
    """A key that is asked for along with some turns. Set `last` to the id of the last of those."""

    seal: dict[str, Any] | None = None
    last: str | None = None


@dataclass
class Due:
    """A turn that is about to be written, with the key for the checkpoint that holds it.

    Attributes:
        flush: Writes it now, for a checkpoint that has waited long enough.
    """

    flush: Callable[[], None]
    written: Future[None] = field(default_factory=Future)

    def wait(self) -> None:
        if not futures.wait([self.written], _PATIENCE_SECONDS).done:
            self.flush()

    async def wait_on_loop(self) -> None:
        """It takes no thread meanwhile, since the write needs one."""
        done, _ = await asyncio.wait([asyncio.wrap_future(self.written)], timeout=_PATIENCE_SECONDS)
        if not done:
            await asyncio.to_thread(self.flush)


class Runs:
    """The runs that lately loaded or put a checkpoint.

    LangGraph names no run to a checkpointer, but each write names its checkpoint.
    """

    def __init__(self) -> None:
        self._runs: OrderedDict[tuple[str | None, str, str | None], Run] = OrderedDict()
        self._lock = Lock()

    def note(self, config: RunnableConfig, checkpoint: str | None, run: Run) -> None:
        """Say that a run has reached a checkpoint of the config's thread."""
        with self._lock:
            for place in (_place(config, checkpoint), _place(config, None)):
                self._runs[place] = run
                self._runs.move_to_end(place)
            while len(self._runs) > _REMEMBERED:
                self._runs.popitem(last=False)

    def at(self, config: RunnableConfig) -> Run | None:
        """The run at the config's checkpoint. If writes overtook that, the thread's latest run."""
        with self._lock:
            known = self._runs.get(_place(config, setting(config, "checkpoint_id")))
            return known or self._runs.get(_place(config, None))


def _place(config: RunnableConfig, checkpoint: str | None) -> tuple[str | None, str, str | None]:
    return thread_of(config), setting(config, "checkpoint_ns") or "", checkpoint


def _pages(holds: Holds) -> Sequence[Holds]:
    """The texts in parts that each fit a key. There is at least one."""
    pages: list[Holds] = [{}]
    room = _HELD_CHARS
    for channel, texts in holds.items():
        for text in texts:
            for start in range(0, len(text), _HELD_CHARS - _OVERLAP_CHARS):
                part = text[start : start + _HELD_CHARS].encode(errors="replace").decode()
                if len(part) >= room and pages[-1]:
                    pages.append({})
                    room = _HELD_CHARS
                pages[-1].setdefault(channel, []).append(part)
                room -= len(part) + 1
    return pages
