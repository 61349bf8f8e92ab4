"""Every command, once: its rule, its reply, and what makes two requests the same."""

from typing import Any

from rescind_schema import commands
from rescind_schema.requests import Command
from rescind_streams.protocol import idempotency as same
from rescind_streams.protocol import seals, setups
from rescind_streams.protocol.commands import (
    actions,
    acts,
    amendments,
    healing,
    memories,
    rebuilds,
    replies,
    revocation,
    sessions,
    settings,
    sweep,
    transcripts,
)
from rescind_streams.protocol.commands.handler import Handler

_ALL: list[Handler[Any]] = [
    Handler(commands.SetTrust, settings.set_trust, replies.nothing, same.ARGUMENTS),
    Handler(commands.DeclareTool, settings.declare_tool, replies.nothing, same.ARGUMENTS),
    Handler(commands.Enrol, settings.enrol, replies.nothing, same.ARGUMENTS),
    Handler(commands.SetPolicy, settings.set_policy, replies.policy, same.ARGUMENTS),
    Handler(commands.Observe, memories.observe, replies.record, same.MEMORIES),
    Handler(commands.Remember, memories.remember, replies.committed, same.MEMORIES),
    Handler(commands.Begin, memories.begin, replies.transaction, same.ARGUMENTS),
    Handler(commands.Validate, memories.validate, replies.all_records, same.ARGUMENTS),
    Handler(commands.Commit, memories.commit, replies.committed, same.ARGUMENTS),
    Handler(commands.Abort, memories.abort, replies.nothing, same.ARGUMENTS),
    Handler(commands.OpenSession, sessions.open_session, replies.session, same.ARGUMENTS),
    Handler(commands.AddTurns, sessions.add_turns, replies.all_records, same.TURNS),
    Handler(commands.Rewind, sessions.rewind, replies.dropped_turns, same.ARGUMENTS),
    Handler(commands.RecordSetup, setups.record_setup, replies.nothing, same.ARGUMENTS),
    Handler(
        commands.ImportTranscript, transcripts.import_transcript, replies.imported, same.ARGUMENTS
    ),
    Handler(commands.IssueSeal, seals.issue, seals.issued, same.ARGUMENTS),
    Handler(commands.Act, acts.act, replies.decision, same.DEED),
    Handler(commands.RequestApproval, acts.request_approval, acts.requested, same.ARGUMENTS),
    Handler(commands.Settle, actions.settle, replies.settled, same.ARGUMENTS),
    Handler(commands.Compensate, actions.compensate, replies.claim, same.ARGUMENTS),
    Handler(commands.Acknowledge, actions.acknowledge, replies.record, same.ARGUMENTS),
    Handler(commands.Approve, actions.decide, replies.record, same.ARGUMENTS),
    Handler(commands.Deny, actions.decide, replies.record, same.ARGUMENTS),
    Handler(commands.GrantTool, actions.grant, replies.grant, same.GRANT),
    Handler(commands.Confirm, amendments.confirm, replies.record, same.ARGUMENTS),
    Handler(commands.Declassify, amendments.declassify, replies.record, same.ARGUMENTS),
    Handler(commands.Narrow, amendments.narrow, replies.record, same.ARGUMENTS),
    Handler(commands.Suspend, amendments.suspend, replies.record, same.ARGUMENTS),
    Handler(commands.Revoke, revocation.revoke, replies.repair, same.REVOCATION, reports=True),
    Handler(commands.Erase, revocation.erase, replies.receipt, same.ERASURE, reports=True),
    Handler(commands.Correct, healing.correct, replies.repair, same.CORRECTION, reports=True),
    Handler(commands.Heal, healing.heal, healing.progress, same.ARGUMENTS, reports=True),
    Handler(commands.Undo, healing.undo, healing.undone, same.ARGUMENTS, reports=True),
    Handler(commands.CommitRebuild, rebuilds.commit_rebuild, replies.rebuilt, same.ARGUMENTS),
    Handler(
        commands.RebuildMemory, rebuilds.rebuild_memory, replies.record_if_made, same.ARGUMENTS
    ),
    Handler(commands.FailRebuild, rebuilds.fail_rebuild, replies.nothing, same.ARGUMENTS),
    Handler(commands.Sweep, sweep.sweep, replies.more_upkeep, same.ARGUMENTS),
]

HANDLERS: dict[type[Command[Any]], Handler[Any]] = {handler.command: handler for handler in _ALL}
