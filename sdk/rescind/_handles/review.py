"""The operator's decisions on single memories."""

from collections.abc import Iterable, Mapping
from typing import Any

from rescind._client.channel import Ref, id_of
from rescind._handles.reading import Reader
from rescind._handles.rebuilds import rebuild_memory
from rescind.models import Model
from rescind_schema.api import commands
from rescind_schema.api.records import Record
from rescind_schema.stored.scope import Scope, spell_out
from rescind_schema.stored.vocabulary import State


class Review(Reader):
    """The methods of a `Space` that confirm, rebuild, restrict or suspend a memory."""

    def confirm(
        self,
        record: Ref,
        *,
        note: str | None = None,
        by: str | None = None,
        expect: State | str | None = None,
    ) -> Record:
        """Vouch for a memory, so that it wins its slot and is action-safe.

        Args:
            record: The memory, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
            expect: The state in which you saw it. If it has another by now, `Invalid` is raised.

        Returns:
            The confirmed memory. If it had an unsound ancestor, this is a new record with no
            ancestors, so use it in place of the old one. Erasing the old one erases it too, and
            revoking the old one does not.
        """
        return self._amend(commands.Confirm, record, note=note, by=by, expect=expect)

    def rebuild(self, record: Ref, generate: Model) -> Record | None:
        """Replace a quarantined memory by one that is made from its clean sources.

        Args:
            record: The memory, or its id.
            generate: A chat model, which is shown only those sources.

        Returns:
            The new memory. None if it has no clean source, if only the code that wrote it could
            word it again, or if its session has to be rebuilt first.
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
        """Set a record's readers or its scope, even to wider ones. What you leave out stays.

        Args:
            record: The record, or its id.
            readers: The agents and roles that may read it. `[]` lets every agent read it.
            scope: Where it applies: see `Scope`. `{}` means everywhere.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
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
        """Restrict where a record applies, and all that came from it.

        Args:
            record: The record, or its id.
            scope: A restriction to add to those that it has, such as `{"max_risk": "low"}`.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
        return self._amend(commands.Narrow, record, scope=spell_out(scope), note=note, by=by)

    def suspend(self, record: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        """Withhold a memory until `resume`.

        What came from it is still served, but the gate refuses actions that rest on that.

        Args:
            record: The memory, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
        return self._amend(commands.Suspend, record, note=note, by=by)

    def resume(self, record: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        """Serve a suspended memory again.

        Args:
            record: The memory, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
        return self._amend(commands.Suspend, record, suspended=False, note=note, by=by)

    def _amend(self, command: type[commands.Amend], record: Ref, **fields: Any) -> Record:
        return self._channel.send(command, record=id_of(record), **fields)
