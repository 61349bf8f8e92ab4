"""An agent's handle, and its tracked form, the session."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from msgspec.structs import replace

from rescind import acting, compaction
from rescind.acting import Tool
from rescind.channel import Channel, Reading, Ref, id_of, ids_of
from rescind.rebuilding import Generate, Rebuilding
from rescind.writing import Transaction, Writer
from rescind_schema import commands, messages, queries
from rescind_schema.errors import ActionFailed, Invalid, SessionTainted
from rescind_schema.messages import Message, as_dict
from rescind_schema.records import Rebuilt, Record, Repair, SessionInfo
from rescind_schema.scope import ContextValue
from rescind_schema.words import Outcome, Risk

#: A rebuild starts again when the session changes under it, but not for ever.
_REBUILD_ATTEMPTS = 5


class _Actor(Writer):
    def transaction(self, *, partial: bool = False, lease: float | None = None) -> Transaction:
        """Begin a transaction. It aborts by itself after `lease` seconds."""
        return Transaction(self._channel, partial=partial, lease=lease)

    def act(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        basis: Ref | Iterable[Ref] | None = None,
        key: str | None = None,
        run: Tool | None = None,
        owner: str | None = None,
        context: Mapping[str, ContextValue] | None = None,
        risk: Risk | str | None = None,
    ) -> Record:
        """Pass the gate, call `run(**arguments)` and record the outcome. Raises `Blocked`.

        A key that has run returns that action and runs nothing. An exception from `run` leaves the
        action in doubt, unless it is `ActionFailed`. Without `run`, do the deed and call `settle`.
        """
        if run is not None:
            acting.check_tool(run, arguments or {})
        decision = acting.ask(
            self._channel,
            tool=tool,
            arguments=arguments,
            basis=None if basis is None else ids_of(basis),
            key=key,
            owner=owner,
            context=context,
            risk=risk,
        )
        action = decision.action
        if not decision.run and action.outcome is Outcome.FAILED:
            raise ActionFailed(f"action {action.id} ran under this key and failed; use a new key")
        if run is None or not decision.run:
            return action
        try:
            result = run(**(arguments or {}))
        except Exception as error:
            if acting.had_no_effect(action, error):
                self.settle(action, "failed", result=str(error))
            raise
        return replace(self.settle(action, "done", result=result), result=result)

    def settle(self, action: Ref, outcome: Outcome | str = "done", *, result: Any = None) -> Record:
        """Say whether one of this agent's actions was `done` or `failed`."""
        return self._channel.send(
            commands.Settle, action=id_of(action), outcome=outcome, result=acting.storable(result)
        )

    def revoke(
        self,
        records: Ref | Iterable[Ref],
        *,
        note: str | None = None,
        restore: bool = True,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Repair:
        """Take back records that this agent wrote."""
        return self._channel.send(
            commands.Revoke,
            records=ids_of(records),
            note=note,
            restore=restore,
            dry_run=dry_run,
            key=key,
        )


class Agent(_Actor):
    """What it reads outside a session or a transaction is not tracked."""

    @property
    def name(self) -> str:
        return cast(str, self._channel.agent)

    def session(
        self,
        name: str,
        *,
        owner: str | None = None,
        context: Mapping[str, ContextValue] | None = None,
    ) -> "Session":
        """Start a session, or take up the one that has this name."""
        info = self._channel.send(commands.OpenSession, name=name, owner=owner, context=context)
        return Session(self._channel, info)

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} of space {self._channel.space!r}>"


class Session(_Actor):
    """An agent's calls, tracked: what it is given is an exposure of all that it writes later."""

    def __init__(self, channel: Channel, info: SessionInfo) -> None:
        self._reading = Reading(info.rebuilt.id if info.rebuilt else info.id)
        super().__init__(channel.within(agent=info.agent, session=info.id, reading=self._reading))
        #: The operator's handle on a session can also read it while it is tainted.
        self._overseer = channel.within(session=info.id)
        self.id, self.name, self.owner, self.context = info.id, info.name, info.owner, info.context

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

    def add_many(self, messages: Iterable[Message], *, key: str | None = None) -> list[Record]:
        """Append messages in one write, all or none."""
        turns = [{"message": as_dict(message)} for message in messages]
        return self._channel.send(commands.AddTurns, turns=turns, key=key)

    def messages(self, limit: int | None = None) -> list[Message]:
        """The transcript, or its last `limit` messages. Raises `SessionTainted` until rebuilt."""
        rebuilt = self.info().rebuilt
        turns = self._channel.send(queries.ListTurns, last=limit)
        self._reading.at = rebuilt.id if rebuilt else self.id
        return [cast(Message, turn.message) for turn in turns]

    def window(self) -> list[Message]:
        """What to show a model: `messages`, less those that `compact` has summarised."""
        return compaction.window(self.messages())

    def compact(self, generate: Generate, instruction: str = compaction.INSTRUCTION) -> Record:
        """Have the model summarise the window, which then starts from that summary's turn."""
        request = compaction.request(instruction)
        summary = as_dict(generate(compaction.window([*self.messages(), request])))
        if not messages.is_reply(summary):
            raise Invalid("a summary is an assistant's message without tool calls")
        return self.add_many([request, summary])[1]

    def turns(self, limit: int | None = None, *, before_rebuild: bool = False) -> list[Record]:
        """The transcript as records. The operator can also have it as it was before a rebuild."""
        return self._overseer.send(queries.ListTurns, last=limit, before_rebuild=before_rebuild)

    def call(
        self,
        tool_call: Mapping[str, Any],
        *,
        run: Tool,
        basis: Ref | Iterable[Ref] | None = None,
        key: str | None = None,
    ) -> Record:
        """Gate a model's tool call, run it, and append the result. Returns that turn.

        The turn's first parent is the action. A call that has been answered is not run again.
        `ActionFailed` is reported to the model; any other exception is raised.
        """
        item = as_dict(tool_call)
        arguments = call.arguments if (call := messages.as_call(item)) else None
        acting.check_tool(run, arguments)
        named = None if basis is None else ids_of(basis)
        decision = acting.ask(self._channel, call=item, basis=named, key=key)
        action, outcome, result = decision.action, decision.action.outcome, decision.action.result
        if decision.turn:
            return decision.turn
        if decision.run:
            try:
                outcome, result = Outcome.DONE, run(**cast(dict[str, Any], arguments))
            except ActionFailed as error:
                outcome, result = Outcome.FAILED, f"Error: {error}"
            except Exception as error:
                if acting.had_no_effect(action, error):
                    self.settle(action, "failed")
                raise
        reply = acting.as_content(result)
        turn = self._channel.send(commands.Settle, action=action.id, outcome=outcome, reply=reply)
        return replace(turn, result=result)

    def rebuilding(self, *, tools: Mapping[str, Tool] | None = None) -> Rebuilding | None:
        """A rebuild to be driven a turn at a time, or None if the session is not tainted."""
        plan = self._overseer.send(queries.PlanRebuild)
        return Rebuilding(self._overseer, plan, tools or {}) if plan else None

    def rebuild(
        self,
        generate: Generate | None = None,
        *,
        tools: Mapping[str, Tool] | None = None,
    ) -> Rebuilt | None:
        """Make the session what it would be had it never seen what was taken back.

        `generate(messages)` makes each of the model's turns anew; without it they are dropped.
        Of `tools`, only those declared as `read` are ever run. Returns None if nothing was tainted.
        """
        for _ in range(_REBUILD_ATTEMPTS):
            if (rebuilding := self.rebuilding(tools=tools)) is None:
                return None
            while (prompt := rebuilding.prompt) is not None:
                if generate is None:
                    rebuilding.skip()
                else:
                    rebuilding.feed(as_dict(generate(prompt)))
            if rebuilt := rebuilding.commit():
                self._reading.at = rebuilt.id
                return rebuilt
        raise SessionTainted(f"session {self.id} kept changing while it was rebuilt; try again")

    def __repr__(self) -> str:
        return f"<Session {self.name!r} of agent {self._channel.agent!r}>"
