"""Folding events into tables. There are no rules here, so rules can change and history not."""

from collections.abc import Callable, Iterator
from typing import assert_never

from msgspec.structs import replace

from rescind_schema import ids
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.codec import Entry, Head
from rescind_schema.stored.contents import BODY
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node, Row, Session
from rescind_schema.stored.sealing import unseal
from rescind_schema.stored.vocabulary import (
    ANNOUNCED,
    Approval,
    Kind,
    Outcome,
    Reason,
    State,
    Voice,
)
from rescind_streams.state.indexes import IMPORTED, block_of, stems_of
from rescind_streams.state.store import ALL_LINKS, DEPENDENT_LINKS, Changes, Index, Store, tool_key
from rescind_streams.state.tables import Tables

Link = tuple[Index, int, int]

_QUARANTINED, _WRITERS, _OWNED = State.QUARANTINED, Index.WRITERS, Index.OWNED
_MAY_HAVE_OWNER = (Node, Session, rows.Grant)
_OUT_OF_DATE = rows.Standing(State.SUPERSEDED, Reason.SUPERSEDED)
_OPEN_APPROVALS = (Approval.WAITING, Approval.APPROVED, Approval.DENIED)


def evolve(tables: Tables, event: Event) -> None:
    match event:
        case events.Moved():
            old = tables.node(event.id)
            new = replace(
                old,
                state=event.state,
                reason=event.reason,
                cause=event.cause,
                order=event.order,
                held=event.held,
                orphaned=event.orphaned,
            )
            _store(tables, old, new)
        case events.Recorded():
            node = event.row
            put(tables, node)
            if node.slot not in (0, node.id) and not tables.node(node.slot).shared:
                _set(tables, node.slot, shared=True)
        case events.Reached():
            old = tables.node(event.id)
            new = replace(
                old,
                cascade=event.cascade,
                declared=event.declared,
                tainted=event.tainted,
                doomed=event.doomed,
            )
            if event.counted:
                taints = tuple(sorted({*old.causes, event.cascade}))
                new = replace(new, taints=taints, standing=event.standing or old.standing)
            _store(tables, old, new)
        case events.Cleared():
            old = tables.node(event.id)
            if event.taints:
                doubts = tuple(cause for cause in old.doubts if cause in event.taints)
                new = replace(old, taints=event.taints, doubts=doubts)
            else:
                new = replace(old, taints=(), tainted=False, standing=None, acknowledged=False)
                new = replace(new, doubts=(), hold=None)
            _store(tables, old, new)
        case (
            events.Answered()
            | events.Exposed()
            | events.TransactionChanged()
            | events.CascadeBegan()
            | events.CascadeStepped()
            | events.CascadeAdvanced()
            | events.SessionOpened()
            | events.GrantChanged()
            | events.Noted()
            | events.Configured()
            | events.Included()
            | events.Created()
            | events.HealingChanged()
            | events.HealingStepped()
        ):
            put(tables, event.row)
        case events.Disputed(number, disputed):
            _set(tables, number, disputed=disputed)
        case events.Confirmed(number, confirmed):
            _set(tables, number, confirmed=confirmed, repeats=0)
        case events.Declassified(number, readers) | events.Narrowed(number, readers):
            _set(tables, number, readers=readers, repeats=0)
        case events.Suspended(number, suspended):
            _set(tables, number, suspended=suspended)
        case events.ActionSettled(number, outcome, by_hand):
            ended = {"runs_until": None, "paused": False}
            _set(tables, number, outcome=outcome, settled_by_hand=by_hand, **ended)
        case events.ActionLeased(number, until, paused, attempt):
            deed = tables.node(number).deed
            assert deed is not None
            deed = replace(deed, attempt=attempt or deed.attempt)
            _set(tables, number, runs_until=until, paused=paused, deed=deed)
        case events.ActionFlagged(number, contradicted):
            _set(tables, number, contradicted=contradicted)
        case events.SessionShared(number, guests):
            _set(tables, number, guests=guests)
        case events.ActionPaired(number, turn, call):
            deed = tables.node(number).deed
            assert deed is not None
            _set(tables, number, deed=replace(deed, turn=turn, call=call))
        case events.ActionAcknowledged(number):
            _set(tables, number, acknowledged=True)
        case events.SessionTainted(number, cascade):
            _set(tables, number, tainted_by=cascade)
        case events.SessionCleared(number):
            _set(tables, number, tainted_by=0, failure=0)
        case events.SessionWarned(number, warned, warned_at):
            _set(tables, number, warned=warned, warned_at=warned_at)
        case events.Weighed(number, hold, doubts):
            _set(tables, number, hold=hold, doubts=doubts)
        case events.Recounted(number, taints):
            _set(tables, number, taints=taints)
        case events.ApprovalChanged(number, approval, ends):
            _set(tables, number, approval=approval, approval_ends=ends)
        case events.DeedTagged(number, deed_tag):
            _set(tables, number, deed_tag=deed_tag)
        case events.RebuildFailed(number, note):
            _set(tables, number, failure=note)
        case events.SessionRebuilt(rebuild):
            put(tables, rebuild)
            _set(tables, rebuild.session, tainted_by=0, failure=0, rebuild=rebuild.id, revision=0)
        case events.SessionRevised(revision):
            put(tables, revision)
            _set(tables, revision.session, revision=revision.id, revised=True)
        case events.SessionTrimmed(rebuild):
            put(tables, rebuild)
            _set(tables, rebuild.session, rebuild=rebuild.id, revision=0, revised=True)
        case events.Versioned(version):
            put(tables, version)
            if version.previous:
                _set(tables, version.previous, latest=False)
            # If its revocation is undone, a passage has to come back as out of date.
            for node in map(tables.node, version.retired):
                if node.standing:
                    _set(tables, node.id, standing=_OUT_OF_DATE)
        case events.Erased(erasure):
            put(tables, erasure)
            for number in erasure.ids:
                _erase(tables, number)
        case events.ActionRefused() | events.Repaired() | events.Spared():
            pass
        case _:
            assert_never(event)


def put(tables: Tables, row: Row) -> None:
    """Store a row and index it. Indexes follow from rows, so rows alone can restore a space."""
    key = row.id
    # An answer has no links, so what it was does not matter.
    unborn = type(row) is rows.Answer or (type(key) is int and key > tables.store.head.last_id)
    old = tables.changes.rows.get(key) if unborn else tables.row(key)
    if old is None:
        links = _node_links(tables, row) if type(row) is Node else [*_lasting_links(tables, row)]
        changed = tables.changes.links
        for index, place, member in links + _name_links(tables, row):
            changed.setdefault((index, place), {})[member] = True
    _store(tables, old, row)


def _store(tables: Tables, old: Row | None, row: Row) -> None:
    tables.changes.rows[row.id] = row
    # The common case: a record that is in none of the indexes below, before or after.
    if _is_plain(row) and (old is None or _is_plain(old)):
        return
    before, after = _current_links(old), _current_links(row)
    if before != after:
        for link in before:
            if link not in after:
                _link(tables, link, False)
        for link in after:
            if link not in before:
                _link(tables, link, True)
        if (left := _group_of(old)) != (joined := _group_of(row)):
            first = tables.node(left or joined)
            _set(tables, first.id, repeated=first.repeated + (1 if joined else -1))


def _is_plain(row: Row) -> bool:
    return type(row) is Node and not (
        row.slot or row.deed or row.taints or row.suspended or row.state is _QUARANTINED
    )


def _group_of(row: Row | None) -> int:
    return row.repeats if type(row) is Node and row.repeats and row.live else 0


def _set(tables: Tables, number: int, **fields: object) -> None:
    put(tables, replace(tables.row(number) or tables.node(number), **fields))


def _erase(tables: Tables, number: int) -> None:
    if row := tables.row(number):
        for link in _name_links(tables, row):
            _link(tables, link, False)
    _set(tables, number, erased=True)
    tables.changes.parts.pop(number, None)
    tables.changes.erased.add(number)


def _link(tables: Tables, link: Link, wanted: bool) -> None:
    index, key, member = link
    tables.changes.links.setdefault((index, key), {})[member] = wanted


def _node_links(tables: Tables, node: Node) -> list[Link]:
    """A record's lasting links. Most rows are records, and a list is quicker than a generator."""
    block = block_of(node.id)
    links: list[Link] = [(_WRITERS, tool_key(node.agent), block)]
    if node.source != node.agent or node.deed or node.voice or node.answers:
        links += ((_WRITERS, tool_key(name), block) for name in _speakers(tables, node))
    if node.occurred is not None:
        links.append((_WRITERS, IMPORTED, block))
    for source in node.parents + node.exposures:
        links.append((Index.CHILDREN, source, node.id))
    if node.link:
        keys = [ids.place(node.link), ALL_LINKS]
        keys += () if node.kind is Kind.PASSAGE else (DEPENDENT_LINKS,)
        links += ((Index.LINKS, key, node.id) for key in keys)
    if node.origin:
        links.append((Index.CHILDREN, node.origin, node.id))
    if original := node.answers or node.replays or node.stands_for or node.remakes:
        links.append((Index.COPIES, original, node.id))
    if node.deed and node.deed.objection:
        links.append((Index.OBJECTIONS, 0, node.id))
    if node.slot:
        links.append((Index.SLOT, node.slot, node.id))
    if node.voice:
        links.append((Index.TIMELINE, node.session, node.id))
    elif node.session and node.is_recap:
        links.append((Index.RECAPS, node.session, node.id))
    if node.transaction:
        links.append((Index.STAGED, node.transaction, node.id))
    return links


def _speakers(tables: Tables, node: Node) -> list[str]:
    """Its source, and the tools whose words it may hold."""
    answered = node.parents if node.voice is Voice.RESULT else filter(None, [node.answers])
    actions = [node, *(tables.find(Node, number) for number in answered)]
    return [node.source, *(action.deed.tool for action in actions if action and action.deed)]


def _lasting_links(tables: Tables, row: Row) -> Iterator[Link]:
    match row:
        case rows.Given():
            if row.session:
                yield Index.TIMELINE, row.session, row.id
                yield from ((Index.CHILDREN, record, row.id) for record in row.records)
            if reader := row.transaction or row.action:
                yield Index.READS, reader, row.id
        case rows.Step():
            yield Index.STEPS, row.cascade, row.id
            if tables.need(rows.Cascade, row.cascade).cause in ANNOUNCED:
                yield Index.REPAIRS, 0, row.id
        case rows.HealingStep():
            yield Index.STEPS, row.healing, row.id
        case rows.Cascade():
            if row.within:
                yield Index.WITHIN, row.within, row.id
            if row.follows:
                yield Index.FOLLOWING, tool_key(row.follows), row.id
        case rows.Rebuild():
            yield Index.REBUILDS, row.session, row.id
        case rows.Grant():
            yield Index.GRANTS, 0, row.id
        case Session():
            yield Index.SESSIONS, 0, row.id
        case rows.Version():
            yield Index.VERSIONS, row.name_tag, row.id
        case rows.Erasure():
            yield Index.ERASURES, 0, row.id


def _name_links(tables: Tables, row: Row) -> list[Link]:
    """The links that are computed from content, and go when it does."""
    if not isinstance(row, _MAY_HAVE_OWNER) or (data := tables.part(row.id, BODY)) is None:
        return []
    body, number = codec.decode_body(data), row.id
    links: list[Link] = []
    if body.owner is not None:
        links.append((_OWNED, tables.owner_tag(body.owner), number))
    elif type(row) is Node:
        links.append((_OWNED, 0, number))
    if body.subject:
        for stem in stems_of(body.subject):
            links.append((Index.SUBJECTS, tables.stem_tag(stem), number))
    if type(row) is Session:
        links.append((Index.NAMED, tables.session_tag(body.name or ""), number))
    elif type(row) is Node and row.deed:
        links.append((Index.NAMED, tables.call_tag(row.deed.tool, body.arguments), number))
    elif type(row) is Node and row.slot and body.subject and body.attribute:
        links.append(
            (Index.NAMED, tables.slot_tag(body.owner, body.subject, body.attribute), number)
        )
    return links


def _current_links(row: Row | None) -> list[Link]:
    """The links that come and go with a row's state."""
    links: list[Link] = []
    match row:
        case None:
            pass
        case Node():
            if group := _group_of(row):
                links.append((Index.REPEATS, group, row.id))
            if row.slot and (row.repeated or row.challenging or (row.live and not group)):
                links.append((Index.HOLDERS, row.slot, row.id))
            if _is_pending(row):
                links.append((Index.PENDING, 0, row.id))
                if row.deed:
                    links.append((Index.PENDING_DEEDS, tool_key(row.deed.tool), row.id))
                if row.deed_tag:
                    links.append((Index.DEEDS, row.deed_tag, row.id))
            if row.taints and not row.doomed:
                links.append((Index.TAINTED, 0, row.id))
            if row.taints and row.wording:
                links.append((Index.WITHDRAWN, tool_key(row.source), row.id))
            if row.approval in _OPEN_APPROVALS and not row.erased:
                links.append((Index.APPROVALS, 0, row.id))
            if row.suspended and not row.erased:
                links.append((Index.SUSPENDED, 0, row.id))
        case rows.Healing() if not row.done:
            links.append((Index.OPEN_HEALINGS, 0, row.id))
        case Session() if row.tainted_by and not row.erased:
            links.append((Index.PENDING, 0, row.id))
        case rows.Version() if row.latest and row.passages:
            links += ((Index.DOCUMENTS, key, row.id) for key in (0, tool_key(row.source)))
        case rows.Note():
            links += ((Index.NOTES, about, row.id) for about in row.about)
        case rows.Transaction() if row.open:
            links.append((Index.OPEN_TRANSACTIONS, 0, row.id))
        case rows.Grant() if row.uses and not (row.revoked or row.erased):
            links.append((Index.UNSPENT_GRANTS, 0, row.id))
        case rows.Progress() if not row.done:
            links.append((Index.OPEN_CASCADES, 0, row.cascade))
    return links


def _is_pending(node: Node) -> bool:
    if node.deed:
        listed = (node.irreversible or node.owed) and not node.acknowledged
        unsettled = node.outcome in (Outcome.IN_DOUBT, Outcome.COMPENSATING)
        return listed or unsettled or node.contradicted
    return node.is_held


def fold(store: Store, entry: Entry, head: Head, key: Callable[[int], bytes | None]) -> Changes:
    """Content whose key is gone is left out: a later entry says that it was erased."""
    tables = Tables(store)
    readable = []
    for sealed in entry.sealed:
        if secret := key(sealed.id):
            tables.changes.parts.setdefault(sealed.id, {})[sealed.part] = unseal(secret, sealed)
            readable.append(sealed)
    for event in entry.events:
        evolve(tables, event)
    store.apply(tables.changes, readable, head)
    return tables.changes
