"""The operator's handle on a space."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from rescind import acting, auditing
from rescind.agent import Agent, Session
from rescind.channel import Ref, id_of
from rescind.rebuilding import Generate, rebuild_memory
from rescind.repairs import Repairs
from rescind.subscription import WAIT_SECONDS
from rescind_schema import commands, queries
from rescind_schema.accounts import Explanation, Holdings
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.findings import Audit
from rescind_schema.messages import as_dict
from rescind_schema.records import (
    Event,
    Grant,
    Objection,
    Pending,
    Reach,
    Record,
    SessionInfo,
)
from rescind_schema.requests import build
from rescind_schema.scope import Scope, spell_out
from rescind_schema.words import Effect, Isolation, Outcome, Risk, State


class Space(Repairs):
    """Reads at `raw` isolation and across owners; `get` and `records` give every state."""

    @property
    def name(self) -> str:
        return self._channel.space

    def trust(self, source: str, authority: float) -> None:
        """Set a source's authority, from 0 to 1, for the records that are written from now on."""
        self._channel.send(commands.SetTrust, source=source, authority=authority)

    def tool(
        self,
        name: str,
        *,
        effect: Effect | str = Effect.IRREVERSIBLE,
        needs_grant: bool = False,
        risk: Risk | str = Risk.LOW,
        grounded: Iterable[str] | None = None,
        identity: Iterable[str] | None = None,
        approve_when: Mapping[str, Any] | None = None,
    ) -> None:
        """Declare a tool to the gate, in place of any earlier declaration.

        Args:
            name: As the agents call it. One that is not declared is taken to be irreversible.
            effect: "read", "reversible" or "irreversible".
            needs_grant: Every call needs a grant or an approval.
            risk: The lowest risk at which its calls are judged.
            grounded: Paths of arguments, such as "payments.*.card". Each value there must come
                from the user or a trusted source, and the call then rests on those alone. A step
                that ends in "?" may be absent.
            identity: Paths of the arguments that make two calls the same deed. By default, all.
            approve_when: A filter on the arguments, as for `where`, under which a person has to
                approve the call. `{}` for always.
        """
        self._channel.send(
            commands.DeclareTool,
            name=name,
            effect=effect,
            needs_grant=needs_grant,
            risk=risk,
            grounded=grounded,
            identity=identity,
            approve_when=approve_when,
        )

    def policy(self, /, **thresholds: float | bool | str) -> dict[str, Any]:
        """Set some of the space's thresholds, and return them all."""
        return self._channel.send(commands.SetPolicy, **thresholds)

    def agent(
        self,
        name: str,
        *,
        roles: Iterable[str] | None = None,
        sources: Iterable[str] | None = None,
        risk: Risk | str | None = None,
        isolation: Isolation | str | None = None,
    ) -> Agent:
        """An agent's handle. The rights given here are stored; the rest stay as they are."""
        rights = {"roles": roles, "sources": sources, "risk": risk, "isolation": isolation}
        enrol = build(commands.Enrol, {"name": name, **rights})
        if any(right is not None for right in rights.values()):
            self._channel.backend.call(self.name, enrol)
        return Agent(self._channel.within(agent=name))

    def session(self, name: str) -> Session:
        """A session that exists, by name or id, whichever agent's it is."""
        return Session(self._channel, self._channel.send(queries.GetSession, name=name))

    def sessions(self) -> Iterator[SessionInfo]:
        return self._channel.pages(queries.ListSessions)

    def import_transcript(
        self,
        name: str,
        messages: Iterable[Mapping[str, Any]],
        *,
        agent: str = "assistant",
        owner: str | None = None,
        effects: Mapping[str, Effect | str] | None = None,
        failed_prefix: str | None = None,
        dry_run: bool = False,
        speakers: Iterable[str | None] = (),
        times: Iterable[datetime | None] = (),
    ) -> commands.Imported:
        """Record a past conversation as a session, and its tool calls as ungated actions.

        Only messages that the session lacks are added. `effects` is for undeclared tools.
        `speakers` and `times` have an item for each message, or none: the agent that wrote it, if
        that is not `agent`, and when it was written.
        """
        return self._channel.send(
            commands.ImportTranscript,
            name=name,
            messages=[as_dict(message) for message in messages],
            speakers=list(speakers),
            times=list(times),
            writer=agent,
            owner=owner,
            effects=effects,
            failed_prefix=failed_prefix,
            dry_run=dry_run,
        )

    def grant(
        self,
        tool: str,
        *,
        by: str,
        arguments: Mapping[str, Any] | None = None,
        agent: str | None = None,
        owner: str | None = None,
        max_risk: Risk | str | None = None,
        expires: datetime | timedelta | None = None,
        uses: int = 1,
        key: str | None = None,
    ) -> Grant:
        """Record a person's yes to `tool`: for exactly these `arguments`, or without them any.

        Arguments with an operator, such as `{"usd": {"$lte": 500}}`, are a filter as for `where`.
        """
        return self._channel.send(
            commands.GrantTool,
            tool=tool,
            by=by,
            arguments=arguments,
            to=agent,
            owner=owner,
            max_risk=max_risk,
            expires=None if isinstance(expires, timedelta) else expires,
            seconds=expires.total_seconds() if isinstance(expires, timedelta) else None,
            uses=uses,
            key=key,
        )

    def approve(self, request: Ref, *, by: str, note: str | None = None) -> Record:
        """Allow one run of a call that waits in `pending`. `by` is who decided."""
        return self._channel.send(commands.Approve, request=id_of(request), by=by, note=note)

    def deny(self, request: Ref, *, by: str, note: str | None = None) -> Record:
        """Refuse a call that waits in `pending`. The model is told the `note`."""
        return self._channel.send(commands.Deny, request=id_of(request), by=by, note=note)

    def objections(self, *, since: datetime | None = None) -> list[Objection]:
        """What the gate would have refused in shadow mode, by tool and reason."""
        return self._channel.send(queries.ListObjections, since=since)

    def grants(self) -> list[Grant]:
        return self._channel.send(queries.ListGrants)

    def search(self, /, query: str, *, any_state: bool = True, **options: Any) -> list[Record]:
        """As `recall`, and also what is revoked, quarantined, superseded or expired."""
        return self._channel.send(queries.Recall, query=query, any_state=any_state, **options)

    def pending(self) -> Pending:
        """Everything that waits for an operator."""
        return self._channel.send(queries.GetPending)

    def confirm(
        self,
        record: Ref,
        *,
        note: str | None = None,
        by: str | None = None,
        expect: State | str | None = None,
    ) -> Record:
        """Vouch for a memory: it wins its slot and is action-safe.

        One with unsound ancestors is issued anew without them, so use the record that is returned.
        With `expect`, it raises `Invalid` unless the memory is still in that state.
        """
        return self._amend(commands.Confirm, record, note=note, by=by, expect=expect)

    def rebuild(self, record: Ref, generate: Generate) -> Record | None:
        """Replace a quarantined memory by one made from its clean sources, and return that.

        None if it has none, if only its writer could word it, or if its session is still tainted.
        """
        return rebuild_memory(self._channel, id_of(record), generate)

    def declassify(
        self,
        record: Ref,
        *,
        readers: Iterable[str] | None = None,
        scope: Scope | Mapping[str, Any] | None = None,
        note: str | None = None,
        by: str | None = None,
    ) -> Record:
        """Set a record's readers or its scope. An empty one lifts the restriction."""
        return self._amend(
            commands.Declassify, record, readers=readers, scope=spell_out(scope), note=note, by=by
        )

    def narrow(
        self,
        record: Ref,
        scope: Scope | Mapping[str, Any],
        *,
        note: str | None = None,
        by: str | None = None,
    ) -> Record:
        """Restrict where a record applies, and all that came from it."""
        return self._amend(commands.Narrow, record, scope=spell_out(scope), note=note, by=by)

    def suspend(self, record: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        """Withhold a memory until `resume`. The gate also refuses what came from it."""
        return self._amend(commands.Suspend, record, note=note, by=by)

    def resume(self, record: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        return self._amend(commands.Suspend, record, suspended=False, note=note, by=by)

    def influenced(self, record: Ref) -> list[Record]:
        """The actions that a record bore on, as a basis or through what their session had seen."""
        return self._channel.send(queries.Influenced, id=id_of(record))

    def explain(self, record: Ref) -> Explanation:
        """A record's six axes and its notes. For an action, also what its agent had been given."""
        return self._channel.send(queries.Explain, id=id_of(record))

    def holdings(self, owner: str) -> Holdings:
        """An owner's records, sessions and grants in any state, and the notes on them."""
        pages = [self._channel.send(queries.ListHoldings, owner=owner)]
        while (cursor := pages[-1].cursor) is not None:
            pages.append(self._channel.send(queries.ListHoldings, owner=owner, after=cursor))
        return Holdings(
            records=[record for page in pages for record in page.records],
            sessions=[session for page in pages for session in page.sessions],
            grants=[grant for page in pages for grant in page.grants],
            notes=list({note.id: note for page in pages for note in page.notes}.values()),
        )

    def audit(
        self, *, head: str | None = None, progress: Callable[[float], object] | None = None
    ) -> Audit:
        """Verify the log, the tables and the guarantees, while writers carry on.

        Given the `head` of an earlier audit, also that the log has only grown since.
        `progress` is called about twice a second with the share that is done. Callers who ask at
        once share one audit, and it stops when they all have.
        """
        return auditing.audit(self._channel, head, progress)

    def audit_scope(self) -> list[Reach]:
        """Where each preference and grant still applies as risk, resource and owner change."""
        return self._channel.send(queries.AuditScope)

    def settle(self, action: Ref, outcome: Outcome | str = "done", *, result: Any = None) -> Record:
        """Say what became of an action: `done`, `failed` or `compensated`."""
        return self._channel.send(
            commands.Settle, action=id_of(action), outcome=outcome, result=acting.storable(result)
        )

    def compensate(self, action: Ref, *, run: acting.Tool) -> Record:
        """Undo a listed action by `run(**arguments)`. If that raises, it stays owed."""
        acting.check_tool(run, self.get(action).arguments)
        claim = self._channel.send(commands.Compensate, action=id_of(action))
        if not claim.run:
            return claim.action
        try:
            if not isinstance(claim.action.arguments, dict):
                raise Invalid(f"the arguments of {claim.action.id} are not an object; settle it")
            run(**claim.action.arguments)
        except Exception:
            with suppress(Unavailable):
                self.settle(action, Outcome.DONE)
            raise
        return self.settle(action, Outcome.COMPENSATED)

    def acknowledge(self, action: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        """Take a listed action off `pending`. The gate then allows its like again."""
        return self._channel.send(commands.Acknowledge, action=id_of(action), note=note, by=by)

    def events(self, after: int = 0, *, follow: bool = False) -> Iterator[Event]:
        """The events of the entries after sequence number `after`. With `follow`, for ever."""
        while True:
            page = self._channel.send(queries.ListEvents, after=after)
            yield from page.items
            if page.cursor is not None and page.cursor > after:
                after = page.cursor
            elif follow:
                self._channel.backend.wait({self.name: after}, others=False, seconds=WAIT_SECONDS)
            else:
                return

    def _amend(self, command: type[commands.Amend], record: Ref, **fields: Any) -> Record:
        return self._channel.send(command, record=id_of(record), **fields)

    def __repr__(self) -> str:
        return f"<Space {self.name!r}>"
