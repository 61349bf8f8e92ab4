"""The turns that are still to be memorized, and each agent's queue of them.

A turn has been read once its key is spent, which the write of its facts does. So nothing has to be
taken off the queue for the work to be done once: spent turns just fall out of it at the next write.

A turn joins the queue in the same write as the recall for it, which is how it outlives a crash at
no extra request. The queue is kept as keys' answers are, in 256 rows for each agent. The last byte
of the owner's tag picks the row, which is too little to tell an erased owner by.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from rescind_schema import ids, messages
from rescind_schema.api import commands, queries
from rescind_schema.api.requests import name_of
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, message_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.reads import views
from rescind_streams.state.tables import Tables

_ROWS = 256
#: Thirty days. A turn that was rewound or redacted is never read, and must leave the queue too.
_LONGEST_WAIT = 30 * 86_400 * 10**6
#: The most turns in one reply from the queue. Whoever reads them asks again.
_TURNS_AT_ONCE = 200


def enqueue(draft: Draft, actor: Actor) -> None:
    """Queue what the user has said since the model last spoke. With no owner, nothing."""
    if actor.agent is None or actor.session is None or actor.owner is None:
        return
    agent, latest = actor.agent.name, Timeline(draft, actor.session).turns(reverse=True)
    said = takewhile(lambda turn: turn.voice is not Voice.MODEL, latest)
    # A turn with parents was put together by the application, as a request to try again is.
    new = [t.id for t in said if _is_users(draft, t) and not t.parents]
    row = _queue(draft, agent, draft.owner_tag(actor.owner) % _ROWS)
    waiting = tuple(turn.id for turn in _waiting(draft, agent, sorted({*row.ids, *new})))
    if waiting != row.ids:
        draft.emit(events.Answered(Answer(waiting, digest=row.digest)))


def list_unread(tables: Tables, actor: Actor, query: queries.ListUnread) -> list[queries.Unread]:
    if actor.session:
        timeline = Timeline(tables, actor.session)
        timeline.check_clean()
        return list(_unread(tables, actor, query, list(timeline.turns())))
    agent, owner = actor.writer.name, query.owner
    places = range(_ROWS) if owner is None else [tables.owner_tag(owner) % _ROWS]
    queued = sorted(number for place in places for number in _queue(tables, agent, place).ids)
    mine = (t for t in _waiting(tables, agent, queued) if owner in (None, tables.body(t).owner))
    sessions: dict[int, set[int]] = {}
    for turn in islice(mine, _TURNS_AT_ONCE):
        sessions.setdefault(turn.session, set()).add(turn.id)
    found = (
        run
        for session, only in sessions.items()
        for run in _unread(tables, actor, query, _end_of(tables, session, only), only)
    )
    return sorted(found, key=lambda run: ids.number(tables.prefix, run.turns[0].id))


def _queue(tables: Tables, agent: str, place: int) -> Answer:
    digest = tables.digest("to memorize", agent, place).hex()
    return tables.find(Answer, f"answer/{digest}") or Answer(digest=digest)


def _waiting(tables: Tables, agent: str, numbers: Iterable[int]) -> Iterator[Node]:
    for turn in map(tables.node, numbers):
        lapsed = turn.erased or turn.tainted or tables.now - turn.created > _LONGEST_WAIT
        if not (lapsed or _is_read(tables, agent, "memorize", turn)):
            yield turn


def _is_read(tables: Tables, agent: str, job: queries.Job, turn: Node) -> bool:
    key = queries.key_of(job, tables.public(turn.id))
    digest = tables.digest(name_of(commands.Remember), agent, None, key).hex()
    return tables.find(Answer, f"answer/{digest}") is not None


def _end_of(tables: Tables, number: int, wanted: set[int]) -> list[Node]:
    """A session's transcript from just before these turns. One that was redacted has left it."""
    session, missing = tables.need(rows.Session, number), set(wanted)
    found: list[Node] = []
    for turn in () if session.erased else Timeline(tables, session).turns(reverse=True):
        found.append(turn)
        if not missing:
            break
        missing.discard(turn.id)
    return found[::-1]


def _unread(
    tables: Tables,
    actor: Actor,
    query: queries.ListUnread,
    transcript: list[Node],
    only: set[int] | None = None,
) -> Iterator[queries.Unread]:
    ancestry, agent = Ancestry(tables), actor.writer

    def may_show(turn: Node) -> bool:
        withheld = turn.erased or turn.suspended or ancestry.tainted(turn)
        distrusted = turn.voice is Voice.RESULT and turn.authority < tables.policy.default_trust
        return not (withheld or distrusted or turn.sender) and may_read(agent, turn.readers)

    def is_unread(turn: Node) -> bool:
        wanted = _role(tables, turn) in query.roles and (only is None or turn.id in only)
        return wanted and may_show(turn) and not _is_read(tables, agent.name, query.job, turn)

    for before, run in _runs(transcript):
        if turns := list(filter(is_unread, run)):
            replies = turns[0] is run[0] and _is_users(tables, run[0])
            question = before if before and before.voice is Voice.MODEL and replies else None
            yield queries.Unread(
                turns=[views.record(tables, turn) for turn in turns],
                question=views.record(tables, question)
                if question and may_show(question)
                else None,
                context=tables.body(tables.need(rows.Session, turns[0].session)).context,
            )


def _runs(transcript: list[Node]) -> Iterator[tuple[Node | None, list[Node]]]:
    """Each run, with the turn before it. A run begins with an input that follows no other."""
    start = 0
    for at, turn in enumerate(transcript[1:], 1):
        if turn.voice in PROMPTS and transcript[at - 1].voice not in PROMPTS:
            yield transcript[start - 1] if start else None, transcript[start:at]
            start = at
    yield transcript[start - 1] if start else None, transcript[start:]


def _is_users(tables: Tables, turn: Node) -> bool:
    return turn.voice is Voice.INPUT and _role(tables, turn) == "user"


def _role(tables: Tables, turn: Node) -> str | None:
    """None for a turn that Rescind wrote itself, such as a request for a summary."""
    message = message_of(tables, turn)
    if str(message.get("name")).startswith("rescind-"):
        return None
    # A summary is the model's words, though some applications give it the user's role.
    return "assistant" if turn.voice is Voice.MODEL else messages.role(message)
