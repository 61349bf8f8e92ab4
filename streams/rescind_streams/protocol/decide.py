"""The one way in to the rules: a command and a state give events."""

from typing import Any

from msgspec.structs import replace

from rescind_schema import commands, events
from rescind_schema.requests import Command
from rescind_streams.protocol import cascade, idempotency, recaps, results, versions
from rescind_streams.protocol.actor import identify
from rescind_streams.protocol.answers import Acted
from rescind_streams.protocol.commands.handler import Decided
from rescind_streams.protocol.commands.table import HANDLERS
from rescind_streams.protocol.draft import Draft

#: What these record is linked to all that their session has been given.
_EXPOSED = (commands.Observe, commands.Remember, commands.Act)


def decide(draft: Draft, command: Command[Any]) -> Decided:
    """Add to `draft` the events that follow from a command at `draft.now`.

    A refusal that leaves a trace is part of the answer. Any other is raised, and the caller must
    then roll the draft back.
    """
    handler, actor = HANDLERS[type(command)], identify(draft, command)
    digest = idempotency.digest_of(draft, command) if command.key else ""
    if digest and (earlier := idempotency.earlier_answer(draft, command, handler.same, digest)):
        if actor.session and isinstance(command, commands.Act):
            results.give_again(draft, actor, draft.node(Acted.of(earlier).action))
        return Decided(earlier, repeated=True)
    if command.unchanged:
        versions.check(draft, command)
    if actor.session and isinstance(command, _EXPOSED):
        recaps.record_if_due(draft, actor)
    before = draft.mark()
    answer = handler.rule(draft, actor, command)
    if not isinstance(command, commands.Sweep):
        cascade.advance(draft, after=before.last_id)
    # A refused action does not spend its key: it may be tried again once the cause is mended.
    blocked = isinstance(command, commands.Act) and answer.refusal
    # To remember nothing does spend one: that is how `memorize` marks a turn that held no fact.
    happened = len(draft.events) > before.events or isinstance(command, commands.Remember)
    if digest and happened and not blocked:
        request = idempotency.request_hash(draft, command, handler.same)
        draft.emit(events.Answered(replace(answer, digest=digest, request=request)))
    return Decided(answer)
