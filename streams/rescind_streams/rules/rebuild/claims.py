"""Claims by which workers keep from paying for the same rebuild.

A claim only saves work: a commit needs none. It is kept as the answer to a key of the ledger's own.
"""

from rescind_schema import ids
from rescind_schema.api import commands
from rescind_schema.stored import events
from rescind_schema.stored.rows import Answer
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.state.tables import Tables, missing


def claim(draft: Draft, actor: Actor, command: commands.ClaimRebuild) -> Answer:
    if draft.row(number := ids.number(draft.prefix, command.id)) is None:
        raise missing(command.id)
    key = f"rebuild-{number}"
    held = draft.find(Answer, f"answer/{key}")
    if held and held.request != command.worker and draft.now < only(held):
        return Answer()
    until = draft.now + round(command.seconds * 1e6)
    draft.emit(events.Answered(Answer((until,), digest=key, request=command.worker)))
    return Answer((number,))


def claimed(tables: Tables, command: commands.ClaimRebuild, decided: Decided) -> bool:
    return bool(decided.answer.ids)
