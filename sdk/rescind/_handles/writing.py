"""Remembering, alone or in a transaction."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from types import TracebackType
from typing import Any, Self, TypedDict, Unpack

from rescind._client.channel import Channel, Ref, id_of, ids_of
from rescind._handles.reading import Reader, Viewpoint
from rescind_schema.api import commands
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.stored.scope import Scope, spell_out
from rescind_schema.stored.vocabulary import STAGED, Kind


class Details(TypedDict, total=False):
    """The keywords that describe a record beside its text."""

    kind: Kind | str
    """For a memory: "belief" (the default), "preference", "summary", "profile", "index_entry",
    "shared_copy" or "lesson"."""
    subject: str | None
    """What it is about, such as "order/17"."""
    attribute: str | None
    """Which property of the subject it gives, such as "owed". The two name a slot, in which a newer
    value supersedes an older one."""
    value: Any
    """The value of that property. Anything JSON can hold, or a NumPy value or a Pydantic model."""
    owner: str | None
    """The person or customer that it is about. By default, that of its session or its inputs."""
    source: str | None
    """Where the claim came from, which sets its authority. By default, the agent. To name a source
    that is trusted above itself, the agent needs that in its `sources`."""
    confidence: float
    """How sure the writer is, from 0 to 1. By default 1."""
    parents: Ref | Iterable[Ref]
    """The records that it was derived from. Revoking one of them reaches it."""
    readers: Iterable[str] | None
    """The agents and roles that may read it. It also has every restriction of its inputs."""
    scope: Scope | Mapping[str, Any] | None
    """Where it applies, such as `{"task": "refunds"}`: see `Scope`."""
    valid_from: datetime | None
    """When it starts to be true. Times need a zone."""
    valid_until: datetime | None
    """When it stops being true."""
    metadata: Mapping[str, Any] | None
    """Your own JSON fields, which `where` filters on."""
    replaces: Ref | None
    """The memory that it is meant to take the place of."""


def describe(details: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's arguments as the fields of a `Memory`."""
    if type(details) is not dict and not isinstance(details, Mapping):
        raise Invalid(f"a memory is a dict with 'text', not a {type(details).__name__}")
    fields = {name: value for name, value in details.items() if value is not None}
    if "parents" in fields:
        fields["parents"] = ids_of(fields["parents"])
    if "replaces" in fields:
        fields["replaces"] = id_of(fields["replaces"])
    if "scope" in fields:
        fields["scope"] = spell_out(fields["scope"])
    return fields


class Writer(Reader):
    def observe(self, text: str, *, key: str | None = None, **details: Unpack[Details]) -> Record:
        """Record something that was seen. It can be cited as a parent, and is never believed.

        Args:
            text: What was seen.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
            **details: `source`, `owner`, `parents` and more: see `Details`.
        """
        memory = describe({"text": text, **details})
        return self._channel.send(commands.Observe, memory=memory, key=key)

    def remember(self, text: str, *, key: str | None = None, **details: Unpack[Details]) -> Record:
        """Commit a memory. In a transaction, stage it.

        Args:
            text: What to remember.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
            **details: `subject`, `attribute`, `value`, `source`, `parents` and more: see `Details`.

        Raises:
            Rejected: It failed a commit check, and is kept in quarantine.
        """
        return self.remember_many([{"text": text, **details}], key=key)[0]

    def remember_many(
        self,
        memories: Iterable[Mapping[str, Any]],
        *,
        partial: bool = False,
        key: str | None = None,
    ) -> list[Record]:
        """Commit several memories in one write, all or none. In a transaction, stage them.

        Args:
            memories: Up to 10,000 dicts, each with `text` and any of the keys of `Details`.
            partial: Commit those that pass the checks, and raise nothing. Each record's `state` and
                `reason` then say how it fared.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.

        Raises:
            Rejected: One of them failed a commit check, so none was committed.
        """
        described = (describe(memory) for memory in memories)
        return self._channel.send(commands.Remember, memories=described, partial=partial, key=key)


class Transaction(Writer):
    """Stages memories and commits them together. `agent.transaction()` begins one.

    A `with` block commits it at its end, or aborts it on an exception. All that it reads is an
    exposure of what it writes afterwards.
    """

    def __init__(self, channel: Channel, *, partial: bool, lease: float | None) -> None:
        self._id = channel.send(commands.Begin, lease=lease)
        super().__init__(channel.within(transaction=self._id))
        self._results: list[Record] = []
        self._partial = partial
        self._slots_read: list[dict[str, Any]] = []
        self._ended = False
        self._begun_in = os.getpid()

    @property
    def id(self) -> str:
        """The transaction's id."""
        return self._id

    @property
    def results(self) -> list[Record]:
        """After the commit: what it staged, each in its new state."""
        return self._results

    def belief(
        self,
        subject: str,
        attribute: str,
        *,
        as_of: datetime | None = None,
        **viewpoint: Unpack[Viewpoint],
    ) -> Record | None:
        """The memory that gives the value of a subject's attribute, or None if there is none.

        If the answer has changed by the time of the commit, that is rejected as `stale`.

        Args:
            subject: What it is about, such as "order/17".
            attribute: Which property of the subject, such as "owed".
            as_of: Answer as the ledger would have at this time. The commit does not check that.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        found = super().belief(subject, attribute, as_of=as_of, **viewpoint)
        if as_of is None and (found is None or found.state not in STAGED):
            read = {"subject": subject, "attribute": attribute, "found": found and found.id}
            self._slots_read.append({**read, **viewpoint})
        return found

    def validate(self) -> list[Record]:
        """Run the commit checks now. Agents at `verified` isolation then see what passed."""
        return self._channel.send(commands.Validate, slots=self._slots_read)

    def commit(self) -> list[Record]:
        """Commit what was staged, and return it.

        Raises:
            Rejected: A memory failed a check, and the transaction is not `partial`.
        """
        self._ended = True
        self._results = self._channel.send(
            commands.Commit, slots=self._slots_read, partial=self._partial
        )
        return self._results

    def abort(self) -> None:
        """Take back all that was staged, and whatever came from it."""
        self._ended = True
        self._channel.send(commands.Abort)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # A child that was forked inside the block leaves the ending to its parent.
        if self._ended or os.getpid() != self._begun_in:
            return
        if error is None:
            self.commit()
        else:
            # The caller's own error matters more, and the lease will abort it anyway.
            with suppress(Unavailable):
                self.abort()
