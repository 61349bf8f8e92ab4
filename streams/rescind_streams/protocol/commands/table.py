"""Every command, once: its rule, its reply, and what makes two requests the same."""

from typing import Any

from rescind_schema import commands
from rescind_schema.requests import Command
from rescind_streams.protocol.commands import (
    actions,
    acts,
    amendments,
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
from rescind_streams.protocol.idempotency import (
    same_deed,
    same_key,
    same_memories,
    same_records,
    same_turns,
)

_ALL: list[Handler[Any]] = [
    Handler(commands.SetTrust, settings.set_trust, replies.nothing, same_key),
    Handler(commands.DeclareTool, settings.declare_tool, replies.nothing, same_key),
    Handler(commands.Enrol, settings.enrol, replies.nothing, same_key),
    Handler(commands.SetPolicy, settings.set_policy, replies.policy, same_key),
    Handler(commands.Observe, memories.observe, replies.record, same_memories),
    Handler(commands.Remember, memories.remember, replies.committed, same_memories),
    Handler(commands.Begin, memories.begin, replies.transaction, same_key),
    Handler(commands.Validate, memories.validate, replies.all_records, same_key),
    Handler(commands.Commit, memories.commit, replies.committed, same_key),
    Handler(commands.Abort, memories.abort, replies.nothing, same_key),
    Handler(commands.OpenSession, sessions.open_session, replies.session, same_key),
    Handler(commands.AddTurns, sessions.add_turns, replies.all_records, same_turns),
    Handler(commands.Rewind, sessions.rewind, replies.dropped_turns, same_key),
    Handler(commands.ImportTranscript, transcripts.import_transcript, replies.imported, same_key),
    Handler(commands.Act, acts.act, replies.decision, same_deed),
    Handler(commands.Settle, actions.settle, replies.settled, same_key),
    Handler(commands.Compensate, actions.compensate, replies.claim, same_key),
    Handler(commands.Acknowledge, actions.acknowledge, replies.record, same_key),
    Handler(commands.GrantTool, actions.grant, replies.grant, same_key),
    Handler(commands.Confirm, amendments.confirm, replies.record, same_key),
    Handler(commands.Declassify, amendments.declassify, replies.record, same_key),
    Handler(commands.Narrow, amendments.narrow, replies.record, same_key),
    Handler(commands.Suspend, amendments.suspend, replies.record, same_key),
    Handler(commands.Revoke, revocation.revoke, replies.repair, same_records, reports=True),
    Handler(commands.Erase, revocation.erase, replies.receipt, same_key, reports=True),
    Handler(commands.CommitRebuild, rebuilds.commit_rebuild, replies.rebuilt, same_key),
    Handler(commands.RebuildMemory, rebuilds.rebuild_memory, replies.record_if_made, same_key),
    Handler(commands.FailRebuild, rebuilds.fail_rebuild, replies.nothing, same_key),
    Handler(commands.Sweep, sweep.sweep, replies.more_upkeep, same_key),
]

HANDLERS: dict[type[Command[Any]], Handler[Any]] = {handler.command: handler for handler in _ALL}
