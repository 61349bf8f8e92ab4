"""The one way in to the rules: a command and a state give events."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescind_schema import commands, events
from rescind_schema.requests import Command
from rescind_schema.rows import Answer
from rescind_streams.protocol import (
    actions,
    amendments,
    cascade,
    commit,
    gate,
    keys,
    rebuild,
    rederive,
    retention,
    revocation,
    rewind,
    settings,
    transcripts,
    turns,
)
from rescind_streams.protocol.actor import Actor, identify
from rescind_streams.protocol.draft import Draft


def _sweep(draft: Draft, actor: Actor, command: commands.Sweep) -> Answer:
    commit.abort_lapsed(draft)
    retention.erase_aged(draft)
    cascade.advance(draft)
    return Answer()


RULES: dict[type[Command[Any]], Callable[[Draft, Actor, Any], Answer]] = {
    commands.SetTrust: settings.set_trust,
    commands.DeclareTool: settings.declare_tool,
    commands.Enrol: settings.enrol,
    commands.SetPolicy: settings.set_policy,
    commands.Observe: commit.observe,
    commands.Remember: commit.remember,
    commands.Begin: commit.begin,
    commands.Validate: commit.validate,
    commands.Commit: commit.commit,
    commands.Abort: commit.abort,
    commands.OpenSession: turns.open_session,
    commands.AddTurns: turns.add_turns,
    commands.Rewind: rewind.rewind,
    commands.ImportTranscript: transcripts.import_transcript,
    commands.Act: gate.act,
    commands.Settle: actions.settle,
    commands.Compensate: actions.compensate,
    commands.Acknowledge: actions.acknowledge,
    commands.GrantTool: actions.grant,
    commands.Confirm: amendments.confirm,
    commands.Declassify: amendments.declassify,
    commands.Narrow: amendments.narrow,
    commands.Suspend: amendments.suspend,
    commands.Revoke: revocation.revoke,
    commands.Erase: revocation.erase,
    commands.CommitRebuild: rebuild.commit_rebuild,
    commands.RebuildMemory: rederive.rebuild_memory,
    commands.FailRebuild: rebuild.fail_rebuild,
    commands.Sweep: _sweep,
}


class Decided(NamedTuple):
    answer: Answer
    #: The command's key was known, so this is the answer of the first time.
    repeated: bool = False


def decide(draft: Draft, command: Command[Any]) -> Decided:
    """Add to `draft` the events that follow from a command at `draft.now`.

    A refusal that leaves a trace is part of the answer. Any other is raised, and the caller must
    then roll the draft back.
    """
    actor = identify(draft, command)
    digest = keys.digest_of(draft, command) if command.key else ""
    if digest and (earlier := keys.earlier_answer(draft, command, digest)):
        return Decided(earlier, repeated=True)
    before = draft.mark()
    answer = RULES[type(command)](draft, actor, command)
    if not isinstance(command, commands.Sweep):
        cascade.advance(draft, after=before.last_id)
    # A refused action does not spend its key: it may be tried again once the cause is mended.
    blocked = isinstance(command, commands.Act) and answer.refusal
    if digest and not blocked and len(draft.events) > before.events:
        draft.emit(events.Answered(replace(answer, digest=digest)))
    return Decided(answer)
