"""The operator's verbs for taking things back, and for giving them back."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from rescind._client.channel import Ref, id_of, ids_of
from rescind._handles import healing
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind._handles.judging import Judge
from rescind._handles.reading import Reader
from rescind.models import Model
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Healing, Receipt, Repair
from rescind_schema.errors import Invalid
from rescind_schema.stored.vocabulary import Clear


class Repairs(Reader):
    """The methods of a `Space` that take records back, and give them back."""

    def revoke(
        self,
        records: Ref | Iterable[Ref] = (),
        *,
        source: str | None = None,
        document: str | None = None,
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
        """Take back records or grants, and withhold what used them or may have.

        Name them, or give filters: a record that matches all of those is taken back too.

        Args:
            records: Records or grants, or their ids.
            source: Filter: the records from this source.
            document: Filter: the passages of this document, in all of its versions.
            tool: Filter: the results of this tool.
            agent: Filter: what this agent wrote.
            session: Filter: what was written in this session. Its name or id will do.
            since: Filter: what was written at this time or later.
            until: Filter: what was written before this time.
            note: Why, for whoever reviews it later.
            by: Who decided.
            restore: Bring back the older values that the revoked ones had replaced.
            dry_run: Report what would happen, and change nothing.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        return self._channel.send(
            commands.Revoke,
            records=ids_of(records),
            source=source,
            document=document,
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
        """Withhold records, and what used them, in `pending` until someone reviews them.

        Args:
            records: One or more records, or their ids.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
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
        """Revoke a record that was never right, and put the right one in its place.

        For a value that has merely changed, `remember` the new one instead.

        Args:
            record: A memory, an observation or a tool's result, or its id.
            text: What it should have said.
            value: The value that it should have had. The old one is not kept.
            metadata: The new record's metadata. By default, that of the old one.
            note: Why, for whoever reviews it later.
            by: Who decided.
            dry_run: Report what would happen, and change nothing.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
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
        generate: Model | None = None,
        judge: Judge | None = None,
        tools: Mapping[str, Tool] | None = None,
        dry_run: bool = False,
    ) -> Healing:
        """Look again at what a repair holds, and give back under its own id what is clean.

        A repair spares what its own check finds clean. This is for a judge, a model, another
        level, or a repair that was made with `heal="off"`.

        Args:
            repair: The repair to heal, or its id. By default, all but the erasures.
            clear: The test for a memory that was only exposed. "exact": it comes out the same when
                it is rebuilt. "supported": its clean inputs say it. "unrelated": it is not about
                the same thing. It must never repeat anything tainted.
            generate: A chat model. It rebuilds the sessions and summaries that cannot be cleared.
            judge: A chat model or an entailment model, which decides on each memory that repeats
                nothing tainted. It is shown the revoked text.
            tools: Functions by tool name. One that is declared as `read` is run when the model
                makes a call that has no recorded result. No other is ever run.
            dry_run: Report what would be cleared, and change nothing. Nothing is rebuilt.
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

        Args:
            repair: The repair to take back, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
            dry_run: Report what would happen, and change nothing.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        return self._channel.send(
            commands.Undo, repair=_id_of(repair), note=note, by=by, dry_run=dry_run, key=key
        )

    def release(
        self,
        repair: Repair | Receipt | str,
        *,
        note: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Healing:
        """Give back all that a revocation or an erasure holds in doubt. What was used stays out.

        Args:
            repair: The repair or the receipt, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
            dry_run: Report what would happen, and change nothing.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        asked = {"note": note, "by": by, "dry_run": dry_run, "key": key}
        return self._channel.send(commands.Undo, repair=_id_of(repair), in_doubt=True, **asked)

    def erase(
        self,
        records: Ref | Iterable[Ref] = (),
        *,
        owner: str | None = None,
        subject: str | None = None,
        containing: str | None = None,
        keep: Ref | Iterable[Ref] = (),
        heal: Clear | str | None = None,
        in_doubt: Receipt | str | None = None,
        reference: str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> Receipt:
        """Destroy the content of records, and of what used them, for good.

        Name them, or give filters: whatever matches all of those is erased too. Without `owner`,
        filters read the whole space while its writers wait. What may have used them is withheld
        and not destroyed, and the receipt lists it as `in_doubt`.

        Args:
            records: Records, or their ids.
            owner: Filter: this owner's records, sessions and grants.
            subject: Filter: the records with exactly this subject.
            containing: Filter: whatever has this text in any field, whatever its case, Unicode form
                or JSON escapes. A session goes with all that was written in it.
            keep: Records that are only taken back, and keep their content. They are served again
                once they are confirmed.
            heal: The test that spares what only saw the records, as for `heal`; or "off" to
                destroy every descendant. By default, as the policy says.
            in_doubt: An earlier receipt, or the id of its repair. Destroys all that it left in
                doubt, less what has been confirmed or given back since.
            reference: Your own id for it, which the receipt carries. It is never erased.
            dry_run: Report what would happen, and change nothing.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        return self._channel.send(
            commands.Erase,
            records=ids_of(records),
            owner=owner,
            subject=subject,
            containing=containing,
            keep=ids_of(keep),
            heal=heal,
            in_doubt=None if in_doubt is None else _id_of(in_doubt),
            reference=reference,
            dry_run=dry_run,
            key=key,
        )

    def receipt(self, id: str) -> Receipt:
        """The receipt for an earlier erasure, again.

        Args:
            id: The receipt's `id`.
        """
        return self._channel.send(queries.GetReceipt, id=id)


def _id_of(repair: Repair | Receipt | str) -> str:
    if isinstance(repair, Receipt):
        repair = repair.repair
    if isinstance(repair, str):
        return repair
    if not isinstance(repair, Repair):
        raise Invalid(f"expected a repair or its id, not {type(repair).__name__}")
    if repair.id is None:
        raise Invalid("this repair was a dry run or took back no record, so it changed nothing")
    return repair.id
