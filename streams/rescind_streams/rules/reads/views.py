"""Rows and their content, as callers see them."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rescind_schema import limits, messages
from rescind_schema.api import records
from rescind_schema.api.records import Record
from rescind_schema.stored import rows
from rescind_schema.stored.contents import BODY, RESULT, Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Outcome, Reason, Voice
from rescind_schema.values import instant
from rescind_streams.rules.context import blobs
from rescind_streams.rules.context.timeline import actions_answered, result_in
from rescind_streams.rules.reads import decisions
from rescind_streams.rules.sessions import results
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

Shows = Callable[[Node], bool] | None


def record(
    tables: Tables,
    node: Node,
    *,
    score: float | None = None,
    withhold: bool = False,
    shows: Shows = None,
    whole: bool = True,
) -> Record:
    """With `withhold`, everything but the content. For `shows`, see `results.of`.

    Without `whole`, large content is abridged.
    """
    body = Body() if withhold or node.erased else tables.body(node)
    # In two steps, since Python passes up to 15 keywords at a third of the cost of more.
    shown = Record(
        id=tables.public(node.id),
        kind=node.kind,
        state=node.state,
        text=text_of(node, body),
        subject=body.subject,
        attribute=body.attribute,
        value=body.value,
        owner=body.owner,
        agent=node.agent,
        source=node.source,
        authority=node.authority,
        confidence=node.confidence,
        metadata=body.metadata,
        created_at=instant(node.created if node.occurred is None else node.occurred),
        score=score,
    )
    more = _particulars(tables, node, body)
    if node.deed or node.voice:
        more |= _deed(tables, node, shows, withhold=withhold, whole=whole)
    if body.abridged and whole:
        more["message" if node.voice else "value"] = blobs.whole(tables, node)
    shown = replace(shown, **more) if more else shown
    if tables.on_shown:
        tables.on_shown(shown)
    return shown


def page_bytes(tables: Tables, node: Node) -> int:
    """How much of `limits.PAGE_BYTES` a record takes. Large content takes all of it."""
    size = len(tables.part(node.id, BODY) or b"")
    if node.deed:
        size += len(tables.part(node.id, RESULT) or b"")
    whole = size >= limits.PAGE_BYTES or ((node.deed or node.voice) and tables.body(node).abridged)
    return limits.PAGE_BYTES if whole else size


def _particulars(tables: Tables, node: Node, body: Body) -> dict[str, Any]:
    """The fields that most records leave at their defaults."""
    more: dict[str, Any] = {}
    if node.session:
        more["session"] = tables.body(tables.need(rows.Session, node.session)).name
    if node.parents or node.exposures:
        more["parents"] = tuple(map(tables.public, node.parents))
        more["exposures"] = tuple(map(tables.public, node.exposures))
    if node.echoes:
        more["echoes"] = tuple(map(tables.public, node.echoes))
    if node.sender:
        sender = tables.body(tables.need(rows.Session, node.sender)).name
        more["sender"] = sender or tables.public(node.sender)
    if node.link:
        more["space"] = node.agent
    if node.replaces:
        more["replaces"] = tables.public(node.replaces)
    if node.readers or body.scope:
        more.update(readers=node.readers, scope=body.scope)
    if node.valid_from is not None:
        more["valid_from"] = instant(node.valid_from)
    if node.valid_until is not None:
        more["valid_until"] = instant(node.valid_until)
    if node.reason or node.cause:
        more.update(reason=node.reason, cause=tables.public(node.cause) if node.cause else None)
    if node.hold or node.doubts:
        more.update(hold=node.hold, in_doubt=node.in_doubt)
    if node.confirmed or node.disputed:
        more.update(confirmed=bool(node.confirmed), disputed=node.disputed)
    if node.suspended or node.erased:
        more.update(suspended=node.suspended, erased=node.erased)
    if body.message is not None:
        more["message"] = body.message
    return more


def text_of(node: Node, body: Body) -> str:
    if body.message is not None:
        return messages.text(body.message)
    if node.deed and body.arguments is not None:
        return f"{node.deed.tool}({messages.plain(body.arguments)})"
    return body.text


def _deed(
    tables: Tables, node: Node, shows: Shows, *, withhold: bool, whole: bool
) -> dict[str, Any]:
    """The fields of an action. A tool's result shows those of the action that it answers."""
    answered = actions_answered(tables, node) if node.voice is Voice.RESULT else []
    action = answered[0] if len(answered) == 1 else node
    if action.deed is None:
        return {}
    deed = action.deed
    fields = {"tool": deed.tool, "effect": deed.effect, "gated": deed.gated}
    outcome = Outcome.RUNNING if action.is_running(tables.now) else action.outcome
    fields.update(outcome=outcome, reference=deed.reference or None)
    fields["basis"] = tuple(tables.public(n) for n in action.parents if n != deed.turn)
    if deed.objection:
        fields["objection"] = deed.objection
    if action.approval and action.approval_ends is not None:
        fields["approval"] = decisions.standing(action, tables.now)
        fields["approval_ends"] = instant(action.approval_ends)
    if not (withhold or node.erased or action.erased):
        body = tables.body(action)
        fields["arguments"] = body.arguments
        if body.overrules:
            fields["overrules"] = tuple(map(Reason, body.overrules))
        if body.grounds:
            fields["grounds"] = {
                path: tables.public(n) if n else None for path, n in body.grounds.items()
            }
        if action.approval or deed.approval:
            fields["decided_by"] = decisions.decision_on(tables, deed.approval or action.id)[0]
        if action is node:
            fields["result"] = results.of(tables, action, shows, whole=whole)
        elif result := result_in(tables, node, action, whole=whole):
            fields["result"] = result.content
    return fields


def session(tables: Tables, row: rows.Session) -> records.SessionInfo:
    body = tables.body(row)
    return records.SessionInfo(
        id=tables.public(row.id),
        name=body.name or tables.public(row.id),
        agent=row.agent,
        owner=body.owner,
        context=body.context,
        created_at=instant(row.created),
        tainted=bool(row.tainted_by),
        revised=row.revised,
        failure=tables.body(tables.need(rows.Note, row.failure)).text if row.failure else None,
        reference=row.reference or None,
        guests=row.guests,
        rebuilt=rebuilt(tables, row.rebuild) if row.rebuild else None,
        active_at=instant(_last_active(tables, row)) if row.tainted_by else None,
    )


def _last_active(tables: Tables, row: rows.Session) -> int:
    if not (last := next(tables.members(Index.TIMELINE, row.id, reverse=True), 0)):
        return row.created
    return read.time if (read := tables.find(rows.Given, last)) else tables.node(last).created


def rebuilt(tables: Tables, number: int) -> records.Rebuilt:
    row = tables.need(rows.Rebuild, number)
    return records.Rebuilt(
        id=tables.public(row.id),
        time=instant(row.time),
        first_tainted_turn=row.first_tainted,
        turns_generated=row.generated,
        calls_replayed=row.replayed,
        calls_withheld=row.withheld,
        model=row.certificate.model,
        mode=row.certificate.mode,
        turns_cut_short=row.certificate.turns_cut_short,
        tokens_reused=row.certificate.tokens_reused,
        tokens_recomputed=row.certificate.tokens_recomputed,
        cache=row.certificate.cache,
    )


def grant(tables: Tables, row: rows.Grant) -> records.Grant:
    body = tables.body(row)
    return records.Grant(
        id=tables.public(row.id),
        tool=row.tool,
        by=body.by,
        arguments=body.arguments,
        agent=row.agent,
        owner=body.owner,
        max_risk=row.max_risk,
        expires=None if row.expires is None else instant(row.expires),
        uses=row.uses,
        revoked=row.revoked or row.erased,
    )
