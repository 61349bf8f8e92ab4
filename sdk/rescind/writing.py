"""Remembering, alone or in a transaction."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from types import TracebackType
from typing import Any, Self, TypedDict, Unpack

from rescind.channel import Channel, Ref, id_of, ids_of
from rescind.reading import Reader, Viewpoint
from rescind_schema import commands
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.records import Record
from rescind_schema.scope import Scope, spell_out
from rescind_schema.words import STAGED, Kind


class Details(TypedDict, total=False):
    """What a record may have beside its text."""

    kind: Kind | str
    subject: str | None
    attribute: str | None
    value: Any
    owner: str | None
    source: str | None
    confidence: float
    parents: Ref | Iterable[Ref]
    readers: Iterable[str] | None
    scope: Scope | Mapping[str, Any] | None
    valid_from: datetime | None
    valid_until: datetime | None
    metadata: Mapping[str, Any] | None
    replaces: Ref | None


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
        """Record something seen. It can be cited as a parent, and is never itself believed."""
        memory = describe({"text": text, **details})
        return self._channel.send(commands.Observe, memory=memory, key=key)

    def remember(self, text: str, *, key: str | None = None, **details: Unpack[Details]) -> Record:
        """Commit a memory, or in a transaction stage it. Raises `Rejected` if a check fails."""
        return self.remember_many([{"text": text, **details}], key=key)[0]

    def remember_many(
        self,
        memories: Iterable[Mapping[str, Any]],
        *,
        partial: bool = False,
        key: str | None = None,
    ) -> list[Record]:
        """Commit memories in one write, all or none. Each is a dict of `remember`'s arguments.

        With `partial`, each stands or falls alone, and its `state` and `reason` say which.
        """
        described = (describe(memory) for memory in memories)
        return self._channel.send(commands.Remember, memories=described, partial=partial, key=key)


class Transaction(Writer):
    """Stages records, and commits them when its `with` block ends. An exception aborts it."""

    def __init__(self, channel: Channel, *, partial: bool, lease: float | None) -> None:
        self.id = channel.send(commands.Begin, lease=lease)
        super().__init__(channel.within(transaction=self.id))
        #: What it staged, as the commit left it.
        self.results: list[Record] = []
        self._partial = partial
        self._slots_read: list[dict[str, Any]] = []
        self._ended = False
        self._begun_in = os.getpid()

    def belief(
        self,
        subject: str,
        attribute: str,
        *,
        as_of: datetime | None = None,
        **viewpoint: Unpack[Viewpoint],
    ) -> Record | None:
        """As an agent's, and the commit is `stale` if the answer has changed by then."""
        found = super().belief(subject, attribute, as_of=as_of, **viewpoint)
        if as_of is None and (found is None or found.state not in STAGED):
            read = {"subject": subject, "attribute": attribute, "found": found and found.id}
            self._slots_read.append({**read, **viewpoint})
        return found

    def validate(self) -> list[Record]:
        """Run the checks now. Agents at `verified` isolation then see the records that passed."""
        return self._channel.send(commands.Validate, slots=self._slots_read)

    def commit(self) -> list[Record]:
        self._ended = True
        self.results = self._channel.send(
            commands.Commit, slots=self._slots_read, partial=self._partial
        )
        return self.results

    def abort(self) -> None:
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
