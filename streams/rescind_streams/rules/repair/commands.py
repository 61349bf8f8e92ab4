"""Revoking and erasing: choosing the roots of a cascade."""

from msgspec import structs

from rescind_schema import ids
from rescind_schema.api import commands, queries, records
from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Cause
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import TakenBack
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.repair import receipts
from rescind_streams.rules.repair.cascade import take_back
from rescind_streams.rules.repair.selection import repair_named, to_erase, to_revoke, with_copies
from rescind_streams.rules.sessions import seals
from rescind_streams.state.tables import Tables, missing


def revoke(draft: Draft, actor: Actor, command: commands.Revoke) -> Answer:
    roots, grants = [], []
    for public_id in dict.fromkeys(command.records):
        grant = draft.find(rows.Grant, ids.number(draft.prefix, public_id))
        if grant and actor.agent is None:
            grants.append(grant.id)
            draft.emit(events.GrantChanged(structs.replace(grant, revoked=True)))
        else:
            roots.append(_revocable(draft, actor, public_id).id)
    roots += to_revoke(draft, actor, command)
    if not roots and not grants:
        return TakenBack(0).answer()
    note = draft.note((*dict.fromkeys(roots), *grants), command.note, command.by)
    cause = Cause.QUARANTINED if command.quarantine else Cause.REVOKED
    cascade = 0
    if roots:
        cascade = take_back(
            draft,
            cause,
            with_copies(draft, roots),
            restore=command.restore,
            agent=command.agent,
            note=note,
        )
    return TakenBack(cascade, tuple(grants)).answer()


def _revocable(tables: Tables, actor: Actor, public_id: str) -> Node:
    node = tables.resolve(Node, public_id)
    if actor.agent is None:
        return node
    if actor.session and tables.body(node).owner not in (None, actor.owner):
        raise missing(public_id)
    if node.agent != actor.agent.name:
        if not may_read(actor.agent, node.readers):
            raise missing(public_id)
        raise Forbidden(f"an agent may revoke only what it wrote; ask the operator for {public_id}")
    return node


def erase(draft: Draft, actor: Actor, command: commands.Erase) -> Answer:
    if command.in_doubt:
        return _erase_in_doubt(draft, command)
    particular = command.records or command.subject or command.containing
    if not (particular or command.owner):
        raise Invalid("say what to erase: records, an owner, a subject or some text")
    roots, also = to_erase(draft, command)
    keep = tuple(draft.resolve(Node, public_id).id for public_id in command.keep)
    roots |= seals.erased_with(draft, roots, also)
    if not roots and not also:
        return TakenBack(0).answer()
    cascade = take_back(
        draft,
        Cause.ERASED,
        tuple(sorted(with_copies(draft, roots, originals=True))),
        command.heal if particular else "off",
        restore=False,
        keep=keep,
        also=tuple(sorted(also)),
        blameless=not particular,
        reference=command.reference,
    )
    return TakenBack(cascade).answer()


def _erase_in_doubt(draft: Draft, command: commands.Erase) -> Answer:
    if command.records or command.owner or command.subject or command.containing or command.heal:
        raise Invalid("`in_doubt` settles an earlier erasure; give only `keep` with it")
    first = repair_named(draft, command.in_doubt or "")
    if first.cause is not Cause.ERASED:
        raise Invalid(f"{command.in_doubt} is no erasure; erase what it took back first")
    keep = (*first.keep, *(draft.resolve(Node, public_id).id for public_id in command.keep))
    number = draft.begin_cascade(
        Cause.ERASED,
        first.roots,
        restore=False,
        keep=keep,
        spares=first.id,
        reference=command.reference,
    )
    return TakenBack(number).answer()


def repair(
    tables: Tables, command: commands.Revoke | commands.Correct, decided: Decided
) -> records.Repair:
    return receipts.repair(tables, decided.answer, dry_run=command.dry_run, agent=command.agent)


def receipt(tables: Tables, command: commands.Erase, decided: Decided) -> records.Receipt:
    return receipts.receipt(tables, decided.answer, dry_run=command.dry_run)


def get_receipt(tables: Tables, actor: Actor, query: queries.GetReceipt) -> records.Receipt:
    erasure = repair_named(tables, query.id)
    if erasure.cause is not Cause.ERASED and not erasure.erasing:
        raise missing(query.id, "erasure")
    return receipts.receipt(tables, TakenBack(erasure.id).answer(), dry_run=False)
