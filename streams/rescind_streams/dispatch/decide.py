"""The one way in to the rules: a command and a state give events."""

from typing import Any

from msgspec.structs import replace

from rescind_schema.api.requests import Command, Linked
from rescind_schema.stored import events
from rescind_streams.dispatch import idempotency
from rescind_streams.dispatch.table import HANDLERS
from rescind_streams.rules import links
from rescind_streams.rules.actor import identify
from rescind_streams.rules.context import senders
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided, Handler, Way
from rescind_streams.rules.reads import versions
from rescind_streams.rules.repair import cascade
from rescind_streams.rules.sessions import recaps


def decide(draft: Draft, command: Command[Any]) -> Decided:
    """Add to `draft` the events that follow from a command at `draft.now`.

    A refusal that leaves a trace is part of the answer. Any other is raised, and the caller must
    then roll the draft back.
    """
    handler: Handler[Any] = HANDLERS[type(command)]
    actor, same = identify(draft, command), handler.same
    digest = idempotency.digest_of(draft, command) if command.key else ""
    if digest and (earlier := idempotency.earlier_answer(draft, command, same, digest)):
        same.again(draft, actor, earlier)
        return Decided(earlier, repeated=True)
    if command.if_current:
        actor.check_current()
        Timeline(draft, actor.need_session()).check_clean()
    if draft.includes:
        links.check(draft, command)
    if command.unchanged:
        versions.check(draft, command)
    if isinstance(command, Linked) and command.heard:
        senders.hear(draft, command.heard)
    if actor.session and handler.exposed:
        recaps.record_if_due(draft, actor)
    before = draft.mark()
    answer = handler.rule(draft, actor, command)
    if handler.way is not Way.SWEEP:
        cascade.advance(draft, after=before.last_id)
    if digest and same.spends(answer, len(draft.events) > before.events):
        request = idempotency.request_hash(draft, command, same)
        draft.emit(events.Answered(replace(answer, digest=digest, request=request)))
    return Decided(answer)
