"""Starting a run from a sealed state, in one request."""

from rescind_schema.api import commands
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Answer
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.reads import views
from rescind_streams.rules.sessions import seals
from rescind_streams.rules.sessions.commands import open_session
from rescind_streams.state.tables import Tables


def open_state(draft: Draft, actor: Actor, command: commands.OpenState) -> Answer:
    opening = commands.OpenSession(name=command.name, owner=command.owner)
    session = draft.need(rows.Session, only(open_session(draft, actor, opening)))
    actor = actor._replace(session=session, owner=draft.body(session).owner)
    keys = {public_id: seals.own_key(draft, actor, public_id) for public_id in command.ids}
    if len(seals.secrets_of(draft, keys)) < len(keys):
        return Answer((session.id,))
    now = draft.public(draft.last_id)
    first = commands.IssueSeal(secret=command.secret, after=command.after, since=now, inputs=True)
    return Answer((session.id, *seals.issue(draft, actor, first).ids))


def opened(tables: Tables, command: commands.OpenState, decided: Decided) -> commands.OpenedState:
    session, *key = decided.answer.ids
    keys = {public_id: seals.key_named(tables, public_id) for public_id in command.ids}
    return commands.OpenedState(
        session=views.session(tables, tables.need(rows.Session, session)),
        secrets=seals.secrets_of(tables, keys),
        position=tables.public(tables.last_id),
        seal=seals.shown(tables, *key) if key else None,
    )
