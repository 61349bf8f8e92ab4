"""An agent's handle, and its tracked form, the session."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, cast

from rescind import acting, memorizing
from rescind.acting import Attempt, Tool
from rescind.channel import Channel, Reading, Ref, id_of, ids_of
from rescind.conversation import Conversation
from rescind.rebuilding import Generate, Rebuilding, rebuild_session
from rescind.seals import Seals
from rescind.setups import Setups
from rescind.writing import Transaction, Writer
from rescind_schema import commands, messages, queries
from rescind_schema.messages import as_dict
from rescind_schema.records import Rebuilt, Record, Repair, SessionInfo
from rescind_schema.scope import ContextValue
from rescind_schema.words import Outcome, Risk


class _Actor(Writer, Seals):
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
        reference: str | None = None,
        wait: float | None = None,
    ) -> Record:
        """Pass the gate, call `run(**arguments)` and record the outcome. Raises `Blocked`.

        A key that has run returns that action and runs nothing. An exception from `run` leaves the
        action in doubt, unless it is `ActionFailed`. Without `run`, do the deed and call `settle`.
        A call that needs approval waits up to `wait` seconds for it. `reference` is your own id for
        the action, which messages to subscribers carry.
        """
        if run is not None:
            acting.check_tool(run, arguments or {})
        attempt = self.attempt(
            tool,
            arguments,
            basis=basis,
            key=key,
            owner=owner,
            context=context,
            risk=risk,
            reference=reference,
            wait=wait,
        )
        if not attempt.fresh:
            return attempt.earlier()
        return attempt.run(partial(run, **(arguments or {}))) if run else attempt.action

    def attempt(
        self,
        tool: str | Mapping[str, Any],
        arguments: Mapping[str, Any] | None = None,
        *,
        basis: Ref | Iterable[Ref] | None = None,
        key: str | None = None,
        owner: str | None = None,
        context: Mapping[str, ContextValue] | None = None,
        risk: Risk | str | None = None,
        reference: str | None = None,
        wait: float | None = None,
        source: str | None = None,
    ) -> Attempt:
        """The first half of `act` and `call`, for a framework that runs its tools itself.

        `tool` is a name or, in a session, a model's tool call. Raises `Blocked` or `InDoubt`.
        `source` labels the action with the one of several agents that is speaking.
        """
        return Attempt(
            self._channel,
            tool=tool if isinstance(tool, str) else None,
            call=None if isinstance(tool, str) else as_dict(tool),
            arguments=arguments,
            basis=None if basis is None else ids_of(basis),
            key=key,
            owner=owner,
            context=context,
            risk=risk,
            reference=reference,
            wait=wait,
            source=source,
        )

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
        reference: str | None = None,
    ) -> "Session":
        """Start a session, or take up the one that has this name.

        `reference` is your own id for it. Messages to subscribers carry it, even after an erasure.
        """
        info = self._channel.send(
            commands.OpenSession, name=name, owner=owner, context=context, reference=reference
        )
        return Session(self._channel, info)

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} of space {self._channel.space!r}>"


class Session(_Actor, Conversation, Setups):
    """An agent's calls, tracked: what it is given is an exposure of all that it writes later."""

    def __init__(self, channel: Channel, info: SessionInfo) -> None:
        self._reading = Reading(info.rebuilt.id if info.rebuilt else info.id)
        super().__init__(channel.within(agent=info.agent, session=info.id, reading=self._reading))
        #: The operator's handle on a session can also read it while it is tainted.
        self._overseer = channel.within(session=info.id)
        self.id, self.name, self.owner, self.context = info.id, info.name, info.owner, info.context

    @property
    def agent(self) -> Agent:
        """Its agent's own handle. What that reads and writes is not linked to this session."""
        return Agent(self._channel.within(session=None, reading=None))

    def call(
        self,
        tool_call: Mapping[str, Any],
        *,
        run: Tool,
        basis: Ref | Iterable[Ref] | None = None,
        key: str | None = None,
        reference: str | None = None,
        wait: float | None = None,
    ) -> Record:
        """Gate a model's tool call, run it, and append the result. Returns that turn.

        The turn's first parent is the action. A call that has been answered is not run again.
        `ActionFailed` is reported to the model; any other exception is raised. The other
        arguments are as for `act`.
        """
        item = as_dict(tool_call)
        arguments = call.arguments if (call := messages.as_call(item)) else None
        acting.check_tool(run, arguments)
        attempt = self.attempt(item, basis=basis, key=key, reference=reference, wait=wait)
        if not attempt.fresh:
            return attempt.earlier()
        return attempt.run(partial(run, **cast(dict[str, Any], arguments)))

    def memorize(
        self,
        model: Generate,
        *,
        roles: Collection[str] = ("user", "tool"),
        facts_travel: bool = False,
    ) -> memorizing.Memorized:
        """Bring memory up to date with the turns that have not been memorized yet.

        `model` lists the facts in each turn of one of `roles`, and says which memories each one
        repeats or outdates. Facts are bound to the session's context unless `facts_travel`.
        """
        return memorizing.memorize(self, model, roles=roles, facts_travel=facts_travel)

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
        if rebuilt := rebuild_session(self._overseer, generate, tools or {}):
            self._reading.at = rebuilt.id
        return rebuilt

    def __repr__(self) -> str:
        return f"<Session {self.name!r} of agent {self._channel.agent!r}>"
