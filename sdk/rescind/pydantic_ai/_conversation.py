"""One run's conversation: where its history comes from, and what is recorded of it."""

import operator
from asyncio import to_thread
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any, cast

from pydantic_ai import RunContext, UserPromptNode
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from rescind._adapters import runners
from rescind._adapters.runners import Run
from rescind._client import calls
from rescind._handles.agent import Agent
from rescind._handles.space import Space
from rescind.pydantic_ai import _history
from rescind.pydantic_ai._history import Transcript
from rescind_schema import messages
from rescind_schema.api.commands import Resumed
from rescind_schema.errors import Forbidden, NotFound, SessionTainted
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Effect


class Conversation:
    """A run in its session. Making one blocks.

    Attributes:
        chat: The session.
        given: The history that the application passed.
        effects: The effects of the tools that are Pydantic AI's own, such as an output tool.
        unrun: The ids of the model's calls in this run that the gate has not let through.
        judged: The ids of those that have come to it.
        out: The ids of those among them that were handed out.
        start: The run's first node, which has the agent's system prompts.
    """

    def __init__(
        self,
        space: Space,
        agent: Agent,
        name: str,
        owner: str | None,
        history: Sequence[ModelMessage],
    ) -> None:
        marks = _history.marks(history)
        held = marks.pop(name, None)
        resume = partial(runners.resume, agent, name, owner=owner, held=held)
        try:
            self.chat, self._resumed = resume()
        except Forbidden:
            if not held:
                raise
            # The application has handed another agent's conversation over to this one.
            space.session(name).admit(agent.name)
            self.chat, self._resumed = resume()
        self._space, self.given = space, list(history)
        session = self._resumed.session
        # A history that bears no mark may be from before any of the session's rebuilds.
        stale = bool(history) and self._resumed.outdated
        self._held = held or session.id
        version = self._held if stale else runners.version(session)
        self.transcript = Transcript(Run(self.chat, version), self._resumed.messages or ())
        self.effects: dict[str, Effect] = {}
        self.unrun: set[str] = set()
        self.judged: set[str] = set()
        self.out: set[str] = set()
        self._source = list(marks.items())[-1] if marks and not held else None
        self.start: UserPromptNode[Any, Any] | None = None
        self._first_step, self._just_rebuilt = True, False
        #: The history before a new prompt, while the session is only made to follow it.
        self._unmerged: list[ModelMessage] = []

    @property
    def run(self) -> Run:
        """The run's hold on the session."""
        return self.transcript.run

    async def begin(self, ctx: RunContext[Any]) -> None:
        """Give the run the session's history, if it has none or one that may not be used."""
        resumed, given = self._resumed, list(ctx.messages)
        # A user interface sends the new prompt as the end of the history.
        new = [given.pop()] if ctx.prompt is None and given and _is_new_prompt(given[-1]) else []
        if _history.has_own_start(given) and not _history.has_own_start(self.given):
            self.mark(given[_history.start_of(given)])  # Two requests were joined, without marks.
        asks = bool(new) or ctx.prompt is not None
        self._unmerged = given if asks and not self._source else []
        has_aged = runners.has_aged(resumed.session, self._held)
        is_behind = resumed.outdated or has_aged
        if given and is_behind and not self._source:
            resumed = await to_thread(self._merge, given)
        if given and self._source and resumed.messages == []:
            try:
                await to_thread(self._fork, given, *self._source)
            except NotFound:
                ctx.messages[:] = new  # That conversation has been erased.
        elif given and not (asks or has_aged):
            pass  # If it goes on with a call that was taken back, the gate will refuse that.
        elif resumed.messages is None:
            if given and not is_behind:
                await to_thread(self._merge, given)  # The rebuild starts from its edits.
            ctx.messages[:] = new
        elif is_behind or not given:
            turns = _history.closed(resumed.messages) if asks else resumed.messages
            ctx.messages[:] = [*self._take_up(resumed, turns), *new]

    def record(self, ctx: RunContext[Any], history: Sequence[ModelMessage]) -> bool:
        """Record what is new in the history or has changed. False if it may not be used."""
        spoken = self._first_step and ctx.prompt is not None
        if not self._settle(history):
            return False
        fresh = self.run.is_fresh
        return self._follow(history, spoken=int(spoken), checked=fresh)

    def record_processed(self, history: Sequence[ModelMessage]) -> bool:
        """The same once the agent's processors have run, which has just been checked."""
        self._first_step = False
        return self._follow(history, spoken=0, checked=True, processed=True)

    def said(self, response: ModelResponse, setup: dict[str, Any] | None) -> None:
        """Record the model's answer. One that calls a tool goes with the gate's first request."""
        turns = _history.as_turns([response])
        due = {c.tool_call_id for c in response.tool_calls if c.tool_name not in self.effects}
        self.run.said(turns, setup=setup, hold=bool(due))
        self.unrun, self.judged, self.out = due, set(), set()
        for turn in turns:
            self.transcript.added(turn)
        self.mark(response)

    def mark(self, message: ModelMessage) -> None:
        """Mark a new message with the version of the history that the run was given.

        The application may add it to that history, and not take up a rebuilt one. Whatever it then
        makes of the old messages, such as a summary, is still known to be from before the rebuild.
        """
        version = self._held if self.given and not self._source else self.run.version
        _history.mark(message, self.chat.name, version)

    def end(self, history: Sequence[ModelMessage]) -> None:
        """Record what follows the last response, such as the result of an output tool."""
        if self._settle(history):
            self.record_processed(history)

    def is_hidden_in(self, sent: Sequence[ModelMessage], history: Sequence[ModelMessage]) -> bool:
        """Whether a hook has kept from the model something that the history holds."""
        if len(sent) == len(history) and all(map(operator.is_, sent, history)):
            return False
        return runners.hides(self.transcript.turns, _history.as_turns(sent))

    def record_prompt(self, ctx: RunContext[Any], request: ModelMessage) -> None:
        """Before a rebuild, add only what the user said: the rest may hold what was taken back."""
        if self._first_step and self._unmerged:
            self._merge(self._unmerged)  # It may have gone back to a branch that was taken back.
        if self._first_step and ctx.prompt is not None and not _history.marks([request]):
            said = [part for part in request.parts if isinstance(part, UserPromptPart)][-1:]
            self.chat.add_many(_history.as_turns([ModelRequest(said)]))
        self._first_step = False

    async def restore(
        self, ctx: RunContext[Any], request: ModelRequestContext
    ) -> ModelResponse | None:
        """Put the rebuilt session in the request. Returns its answer, if the rebuild made that."""
        resumed = await to_thread(runners.read, self.chat)
        if resumed.messages is None:
            raise SessionTainted(f"session {self.chat.id} was tainted again; try once more")
        turns = transcripts.well_formed(resumed.messages)
        if not (clean := self._take_up(resumed, turns)):
            raise NotFound("all of this conversation was taken back, so there is nothing to answer")
        last, live = clean.pop(), request.messages[-1]
        if isinstance(last, ModelRequest):
            # The run knows its own request by identity, and has put its instructions there.
            live.parts, live.metadata = last.parts, last.metadata
            clean.append(live)
        ctx.messages[:] = request.messages = clean
        return last if isinstance(last, ModelResponse) else None

    async def renew_system_prompts(
        self, ctx: RunContext[Any], request: ModelRequestContext
    ) -> None:
        """Work them out again after a rebuild, since one that quoted a record has gone with it."""
        if not (self._just_rebuilt and (node := self.start)):
            return
        self._just_rebuilt = False
        fresh = [SystemPromptPart(text) for text in node.system_prompts]
        for runner in node.system_prompt_functions:
            text = await runner.run(ctx)
            ref = runner.function.__qualname__ if runner.dynamic else None
            fresh += [SystemPromptPart(text or "", dynamic_ref=ref)] if text or ref else []
        history = request.messages
        opening = list(takewhile(_is_system, (part for each in history for part in each.parts)))
        if len(fresh) >= len(opening):
            for message in cast(list[ModelRequest], history[: len(opening)]):
                message.parts = [p for p in message.parts if all(p is not old for old in opening)]
            history[:] = [message for message in history if message.parts]
            history[:0] = [ModelRequest(fresh)] if fresh else []
            ctx.messages[:] = history

    def _merge(self, history: Sequence[ModelMessage]) -> Resumed:
        """The session with what the application has changed in a history from before a rebuild."""
        self._unmerged = []
        runners.merge(self.chat, _history.as_turns(history), self._held)
        return runners.read(self.chat, held=self._held)

    def _take_up(self, resumed: Resumed, turns: list[Message]) -> list[ModelMessage]:
        """Hold the session as it is now, and give its turns as messages."""
        run = Run(self.chat, runners.version(resumed.session))
        self.transcript = Transcript(run, resumed.messages or ())
        self._just_rebuilt = resumed.just_rebuilt
        history = _history.as_messages(turns)
        if self.given and self.transcript.says(self.given):
            self._held = run.version  # The application has nothing from before the rebuild.
        # It may put a summary of its own back before the others, and that is as old as it was.
        is_apart = _history.has_own_start(self.given) and not self._source
        others = _history.start_of(history) + 1 if is_apart else len(history)
        for at, message in enumerate(history):
            _history.mark(message, self.chat.name, run.version if at < others else self._held)
        return history

    def _follow(self, history: Sequence[ModelMessage], **known: Any) -> bool:
        unrun = dict.fromkeys(self.unrun)
        return self.transcript.follow(history, gated=unrun, effects=self.effects, **known)

    def _settle(self, history: Sequence[ModelMessage]) -> bool:
        """Record the results of calls that were handed out, each with its call's outcome."""
        waiting = self.transcript.waiting()
        made = (call for turn in waiting for call in messages.calls(turn))
        seen_to = self.unrun | (self.judged - self.out)
        out = {call.id for call in made if call.tool not in self.effects} - seen_to
        out -= {result.id for turn in waiting for result in messages.results(turn)}
        tainted = self._resumed.messages is None and not self._resumed.outdated
        if not (out or (tainted and self._first_step)):
            return True
        asked = max((at for at, m in enumerate(history) if isinstance(m, ModelResponse)), default=0)
        results = {
            result.id: turn
            for turn in _history.as_turns(history[asked + 1 :])
            for result in messages.results(turn)
            if result.id in out or (tainted and result.id not in seen_to)
        }
        ends = {call_id: _history.outcome_of(turn) for call_id, turn in results.items()}
        if not results:
            return True
        if not self.run.show(list(results.values()), outcomes=ends, effects=self.effects):
            if not runners.read(self.chat, last=0, held=self.run.version).outdated:
                runners.add(self.chat, list(results.values()), outcomes=ends)
            return False
        for turn in results.values():
            self.transcript.added(turn)
        return True

    def _fork(self, history: list[ModelMessage], source: str, version: str) -> None:
        """Start with another conversation's history, each turn tied to the one that it copies."""
        turns, parents = _history.as_turns(history), {}
        if not calls.current():  # Inside a tool, each turn descends from the caller anyway.
            other = self._space.session(source)
            resumed = runners.read(other, last=0, held=version)
            if resumed.outdated or resumed.messages is None:
                raise SessionTainted(
                    f"this history is from the conversation {source!r}, of which something was "
                    "taken back since; fork the history of a new run there"
                )
            theirs = other.turns()
            ids = {messages.gist(turn.message or {}): turn.id for turn in theirs}
            # What the application has changed may come from any of them.
            parents = {at: ids.get(messages.gist(t)) or theirs[-1:] for at, t in enumerate(turns)}
        # Its calls were made there, and are no deeds here.
        made = dict.fromkeys(result.id for turn in turns for result in messages.results(turn))
        self.run.follow(turns, parents=parents, gated=made, summaries=())
        self.transcript = Transcript(self.run, turns)


def _is_new_prompt(message: ModelMessage) -> bool:
    prompts = all(isinstance(part, UserPromptPart | SystemPromptPart) for part in message.parts)
    return isinstance(message, ModelRequest) and prompts and not _history.marks([message])


def _is_system(part: object) -> bool:
    return isinstance(part, SystemPromptPart)
