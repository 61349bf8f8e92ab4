"""The operator's handle on a space."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from rescind._handles.actions import Actions
from rescind._handles.agent import Agent, Session
from rescind._handles.documents import Documents
from rescind._handles.includes import Including
from rescind._handles.repairs import Repairs
from rescind._handles.reports import Reports
from rescind._handles.review import Review
from rescind_schema.api import commands, queries
from rescind_schema.api.records import SessionInfo
from rescind_schema.api.requests import build
from rescind_schema.messages import as_dict
from rescind_schema.stored.vocabulary import Clear, Effect, Isolation, Kind, Risk


class Thresholds(TypedDict, total=False):
    """The keywords of `space.policy`."""

    default_trust: float
    """The authority of a source that `trust` has not rated. At first 0.5."""
    min_confidence: float
    """A memory is rejected as `weak_evidence` if its confidence is under this and its authority
    under `min_authority`. At first 0.6."""
    min_authority: float
    """From this authority up, a memory's confidence does not matter. At first 0.9."""
    mature_authority: float
    """From this authority up, a memory is action-safe. At first 0.9."""
    strict: bool
    """The gate waits for every staged record in the space, and follows out-of-date values through
    every exposure. At first False."""
    lease_seconds: float
    """How long a transaction may stay open, unless it says otherwise. At first 300."""
    retention_seconds: float
    """The age at which records are erased. 0 keeps them for ever, as at first."""
    retention_by_kind: Mapping[Kind | str, float]
    """Other ages for some kinds of record, such as `{"turn": 30 * 86400}`. 0 is for ever. It
    replaces the earlier table."""
    retention_by_source: Mapping[str, float]
    """The same for some sources, such as `{"kb": 0}`. A source's age goes before its kind's."""
    heal: Clear | Literal["off", "exact", "supported", "unrelated"]
    """The test by which a repair spares a memory that only saw what is taken back. With "off" it
    reaches every descendant. At first "supported"."""
    gate: Literal["enforce", "shadow"]
    """With "shadow", the gate records what it would refuse, and refuses nothing. At first
    "enforce"."""
    approval_seconds: float
    """How long a request for approval waits, and how long a decision holds. At first a day."""


class Space(Repairs, Review, Actions, Reports, Documents, Including):
    """The operator's handle on one tenant, team or workflow. `ledger.space(name)` returns one.

    It reads every owner's records, and `get`, `records` and `search` give them in any state. Hand
    your agents `space.agent(name)` instead.
    """

    @property
    def name(self) -> str:
        """The space's name."""
        return self._channel.space

    def trust(self, source: str, authority: float) -> None:
        """Set how far a source is trusted. Records that exist already keep their authority.

        Args:
            source: The name of an agent, a tool, or anything else that a record names as `source`.
            authority: From 0 to 1. By default, a source has 0.5, and needs 0.9 to be acted on.
        """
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
            name: The name that agents call it by.
            effect: "read", "reversible" or "irreversible". A tool that is not declared is taken to
                be irreversible.
            needs_grant: Every call needs a grant or an approval.
            risk: The lowest risk at which its calls are judged.
            grounded: Paths of arguments, such as "payments.*.card". Each value there must come from
                the user or a trusted source, and the call then rests on those records alone. A step
                that ends in "?" may be absent.
            identity: Paths of the arguments by which the gate tells that a call repeats an earlier
                one. By default, all of them.
            approve_when: A person has to approve each call whose arguments match this filter, such
                as `{"usd": {"$gt": 500}}`. `{}` matches every call.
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

    def policy(self, /, **thresholds: Unpack[Thresholds]) -> dict[str, Any]:
        """Change some of the space's thresholds, and return them all.

        Args:
            **thresholds: Those to change: see `Thresholds`. With none, nothing changes.
        """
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
        """An agent's handle. The rights that you give here are stored, and the rest stay.

        Args:
            name: The agent's name. It is stored in the clear.
            roles: The roles that it has, which a record's `readers` may name.
            sources: The sources that it may name although they are trusted above itself.
            risk: How much is at stake when it reads and acts. At first "low".
            isolation: Which records it reads. By default this follows from its risk.
        """
        rights = {"roles": roles, "sources": sources, "risk": risk, "isolation": isolation}
        enrol = build(commands.Enrol, {"name": name, **rights})
        if any(right is not None for right in rights.values()):
            self._channel.backend.call(self.name, enrol)
        return Agent(self._channel.within(agent=name))

    def session(self, name: str) -> Session:
        """An existing session of any agent.

        Args:
            name: Its name or its id.

        Raises:
            NotFound: There is no such session.
        """
        return Session(self._channel, self._channel.send(queries.GetSession, name=name))

    def sessions(self) -> Iterator[SessionInfo]:
        """Iterate over all sessions, oldest first."""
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

        Importing it again adds only the messages that are new.

        Args:
            name: The session's name.
            messages: The conversation, each message as for `Session.add`.
            agent: The agent whose session it is.
            owner: The person or customer that it is about.
            effects: By name, the effects of tools that the space has not declared. The rest are
                taken to be irreversible.
            failed_prefix: A tool's result that starts with this marks its action as failed.
            dry_run: Only check it, and count what would be added.
            speakers: For each message, the agent that wrote it, or None if that was `agent` or the
                user. May be left empty.
            times: For each message, when it was written, or None. May be left empty.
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

    def __repr__(self) -> str:
        return f"<Space {self.name!r}>"
