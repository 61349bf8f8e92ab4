"""The operator's verbs for taking things back, and for giving them back."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from rescind import healing
from rescind.acting import Tool
from rescind.agent import Session
from rescind.channel import Ref, id_of, ids_of
from rescind.judging import Judge
from rescind.reading import Reader
from rescind.rebuilding import Generate
from rescind_schema import commands
from rescind_schema.errors import Invalid
from rescind_schema.records import (
    Healing,
    Receipt,
    Repair,
)
from rescind_schema.words import Clear


class Repairs(Reader):
    """The half of a `Space` that repairs."""

    def revoke(
        self,
        records: Ref | Iterable[Ref] = (),
        *,
        source: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        session: Session | str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        note: str | None = None,
        by: str | None = None,
        restore: bool = True,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Repair:
        """Take back records or grants, and withhold all that came from them.

        Args:
            records: Records or grants, or their ids.
            source: Also take back every record that matches this and the next five, as far as
                they are given. `records` takes the same filters.
            tool: The results of this tool.
            agent: What this agent wrote.
            session: What was written in this session.
            since: From this instant on.
            until: Before this instant.
            note: Why.
            by: Who decided.
            restore: False keeps retired the values that the revoked ones had displaced.
            dry_run: Only say what would be reached.
            key: Makes a retry harmless.
        """
        return self._channel.send(
            commands.Revoke,
            records=ids_of(records),
            source=source,
            tool=tool,
            written_by=agent,
            in_session=session.id if isinstance(session, Session) else session,
            since=since,
            until=until,
            note=note,
            by=by,
            restore=restore,
            dry_run=dry_run,
            key=key,
        )

    def quarantine(
        self, records: Ref | Iterable[Ref], *, note: str | None = None, by: str | None = None
    ) -> Repair:
        """As `revoke`, but everything is held in `pending` for review."""
        return self._channel.send(
            commands.Revoke, records=ids_of(records), note=note, by=by, quarantine=True
        )

    def correct(
        self,
        record: Ref,
        text: str,
        *,
        value: Any = None,
        metadata: Mapping[str, Any] | None = None,
        note: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Repair:
        """Revoke a wrong record, and put the right one in the place that it had.

        Args:
            record: A memory, an observation or a tool's result.
            text: What it should have said.
            value: The value that it should have had. The old one is not kept.
            metadata: By default, the old record's.
            note: Why.
            by: Who decided.
            dry_run: Only say what would be reached.
            key: Makes a retry harmless.
        """
        return self._channel.send(
            commands.Correct,
            record=id_of(record),
            text=text,
            value=value,
            metadata=metadata,
            note=note,
            by=by,
            dry_run=dry_run,
            key=key,
        )

    def heal(
        self,
        repair: Repair | str | None = None,
        *,
        clear: Clear | str = Clear.SUPPORTED,
        generate: Generate | None = None,
        judge: Judge | None = None,
        tools: Mapping[str, Tool] | None = None,
        dry_run: bool = False,
    ) -> Healing:
        """Give back, under their own ids, the records that a repair reached needlessly.

        Args:
            repair: The one to answer, or its id. Without it, all.
            clear: What a memory that was only exposed has to show: "exact", that it comes out the
                same when it is rebuilt; "supported", that its clean inputs say it; or "unrelated",
                that it is not about the same thing.
            generate: A chat model. It rebuilds the sessions and summaries that cannot be cleared.
            judge: A chat model or an entailment model. It has the last word on each memory that
                echoes nothing tainted.
            tools: As for `Session.rebuild`.
            dry_run: Only say what would be cleared. Nothing is rebuilt.
        """
        name = None if repair is None else _id_of(repair)
        return healing.heal(
            self._channel, generate, judge, tools or {}, repair=name, clear=clear, dry_run=dry_run
        )

    def undo(
        self,
        repair: Repair | str,
        *,
        note: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Healing:
        """Take back a mistaken revocation, quarantine or correction. Other repairs stay in force.

        An erasure cannot be undone, and a grant that was revoked has to be given again.
        """
        return self._channel.send(
            commands.Undo, repair=_id_of(repair), note=note, by=by, dry_run=dry_run, key=key
        )

    def erase(
        self,
        records: Ref | Iterable[Ref] = (),
        *,
        owner: str | None = None,
        subject: str | None = None,
        containing: str | None = None,
        keep: Ref | Iterable[Ref] = (),
        heal: Clear | str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Receipt:
        """Destroy the content of records, and of all that came from them.

        Args:
            records: Records, or their ids.
            owner: Also erase whatever matches this and the next two, as far as they are given.
            subject: The records with exactly this subject.
            containing: Whatever has this text in any field.
            keep: Records that are taken back, but keep their content.
            heal: A level of `heal`, to spare what only saw the records, or "off". By default, as
                the policy says.
            dry_run: Only say what would go.
            key: Makes a retry harmless.
        """
        return self._channel.send(
            commands.Erase,
            records=ids_of(records),
            owner=owner,
            subject=subject,
            containing=containing,
            keep=ids_of(keep),
            heal=heal,
            dry_run=dry_run,
            key=key,
        )


def _id_of(repair: Repair | str) -> str:
    if isinstance(repair, str):
        return repair
    if not isinstance(repair, Repair):
        raise Invalid(f"expected a repair or its id, not {type(repair).__name__}")
    if repair.id is None:
        raise Invalid("this repair was a dry run or took back no record, so it changed nothing")
    return repair.id
