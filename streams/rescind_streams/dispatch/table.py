"""Every request, once."""

from typing import Any

from rescind_schema.api import commands, queries
from rescind_schema.api.requests import Request
from rescind_streams.dispatch import idempotency as same
from rescind_streams.queries import (
    accounts,
    cards,
    documents,
    influence,
    memory,
    oversight,
    past_repairs,
    pending,
    reach,
    unread,
)
from rescind_streams.rules import amendments, replies, settings, sweep
from rescind_streams.rules.gate import commands as gate
from rescind_streams.rules.gate import outcomes, runs
from rescind_streams.rules.handler import Handler, Reader, Way
from rescind_streams.rules.rebuild import claims, committing, planning, revising, shadows
from rescind_streams.rules.rebuild import commands as rebuilds
from rescind_streams.rules.records import commands as records
from rescind_streams.rules.repair import commands as repairs
from rescind_streams.rules.repair import rederive
from rescind_streams.rules.repair.healing import commands as healing
from rescind_streams.rules.sessions import commands as sessions
from rescind_streams.rules.sessions import importing, messaging, seals, setups, states

_ALL: list[Handler[Any] | Reader[Any]] = [
    # Settings
    Handler(commands.SetTrust, settings.set_trust, replies.nothing, same.ARGUMENTS),
    Handler(commands.DeclareTool, settings.declare_tool, replies.nothing, same.ARGUMENTS),
    Handler(commands.Enrol, settings.enrol, replies.nothing, same.ARGUMENTS),
    Handler(commands.SetPolicy, settings.set_policy, settings.policy, same.ARGUMENTS),
    Reader(queries.GetTool, oversight.get_tool),
    # Records
    Handler(commands.Observe, records.observe, replies.record, same.OBSERVED, exposed=True),
    Handler(commands.Remember, records.remember, replies.committed, same.MEMORIES, exposed=True),
    Handler(commands.Begin, records.begin, records.begun, same.ARGUMENTS),
    Handler(commands.Validate, records.validate, replies.all_records, same.ARGUMENTS),
    Handler(commands.Commit, records.commit, replies.committed, same.ARGUMENTS),
    Handler(commands.Abort, records.abort, replies.nothing, same.ARGUMENTS),
    Handler(commands.Confirm, amendments.confirm, replies.record, same.ARGUMENTS),
    Handler(commands.Declassify, amendments.declassify, replies.record, same.ARGUMENTS),
    Handler(commands.Narrow, amendments.narrow, replies.record, same.ARGUMENTS),
    Handler(commands.Suspend, amendments.suspend, replies.record, same.ARGUMENTS),
    # Documents
    Reader(commands.Sync, way=Way.SYNC),
    Reader(queries.GetDocument, documents.get_document),
    Reader(queries.ListDocuments, documents.list_documents),
    Reader(commands.Include, way=Way.INCLUDE),
    Reader(commands.Exclude, way=Way.INCLUDE),
    Reader(queries.GetIncludes, way=Way.INCLUDE),
    Reader(queries.Reached, way=Way.INCLUDE),
    # Reads
    Reader(queries.Recall, way=Way.SEARCH),
    Reader(queries.Get, memory.get),
    Reader(queries.GetMany, memory.get_many),
    Reader(queries.Belief, memory.belief),
    Reader(queries.History, memory.history),
    Reader(queries.ListRecords, memory.list_records),
    Reader(queries.FindRecords, memory.find_records),
    Reader(queries.Lineage, memory.lineage),
    Reader(queries.Witnesses, influence.witnesses),
    Reader(queries.Influenced, influence.influenced),
    Reader(queries.ListUnread, unread.list_unread),
    # Sessions
    Handler(commands.OpenSession, sessions.open_session, sessions.opened, same.ARGUMENTS),
    Handler(commands.Resume, runs.resume, runs.resumed, same.ARGUMENTS),
    Handler(commands.AddTurns, runs.add_turns, replies.all_records, same.TURNS),
    Handler(commands.Admit, sessions.admit, sessions.opened, same.ARGUMENTS),
    Handler(commands.TakeStamp, messaging.take_stamp, messaging.stamp, same.NEVER_SPENT),
    Handler(commands.Revise, revising.revise, revising.revised, same.NEVER_SPENT),
    Handler(commands.Rewind, sessions.rewind, sessions.dropped_turns, same.ARGUMENTS),
    Handler(
        commands.ImportTranscript, importing.import_transcript, importing.imported, same.ARGUMENTS
    ),
    Handler(commands.RecordSetup, setups.record_setup, replies.nothing, same.ARGUMENTS),
    Handler(commands.OpenState, states.open_state, states.opened, same.ARGUMENTS),
    Handler(commands.IssueSeal, seals.issue, seals.issued, same.ARGUMENTS),
    Reader(queries.GetSession, oversight.get_session),
    Reader(queries.ListSessions, oversight.list_sessions),
    Reader(queries.ListTurns, oversight.list_turns),
    Reader(queries.ListSetups, setups.list_setups),
    Reader(queries.OpenSeals, seals.open_seals),
    # The gate
    Handler(commands.Act, runs.act, gate.decision, same.DEED, exposed=True),
    Handler(commands.RequestApproval, gate.request_approval, gate.requested, same.ARGUMENTS),
    Handler(commands.Renew, outcomes.renew, replies.nothing, same.NEVER_SPENT),
    Handler(commands.Settle, outcomes.settle, outcomes.settled, same.ARGUMENTS),
    Handler(commands.Compensate, outcomes.compensate, outcomes.claimed, same.ARGUMENTS),
    Handler(commands.Acknowledge, outcomes.acknowledge, replies.record, same.ARGUMENTS),
    Handler(commands.Approve, outcomes.decide, replies.record, same.ARGUMENTS),
    Handler(commands.Deny, outcomes.decide, replies.record, same.ARGUMENTS),
    Handler(commands.GrantTool, outcomes.grant, outcomes.granted, same.GRANT),
    Reader(queries.ListGrants, oversight.list_grants),
    Reader(queries.ListObjections, oversight.list_objections),
    # Repair
    Handler(commands.Revoke, repairs.revoke, repairs.repair, same.REVOCATION, reports=True),
    Handler(commands.Erase, repairs.erase, repairs.receipt, same.ERASURE, Way.ERASE, reports=True),
    Handler(commands.Correct, healing.correct, repairs.repair, same.CORRECTION, reports=True),
    Handler(
        commands.Heal,
        healing.heal,
        healing.progress,
        same.ARGUMENTS,
        way=Way.HEAL,
        reports=True,
        after_repairs=True,
    ),
    Handler(commands.Undo, healing.undo, healing.undone, same.ARGUMENTS, reports=True),
    Handler(commands.Sweep, sweep.sweep, sweep.more_upkeep, same.ARGUMENTS, way=Way.SWEEP),
    # Rebuilds
    Handler(
        commands.CommitRebuild,
        committing.commit_rebuild,
        committing.rebuilt,
        same.ARGUMENTS,
        after_repairs=True,
    ),
    Handler(
        commands.RebuildMemory, rebuilds.rebuild_memory, replies.record_if_made, same.ARGUMENTS
    ),
    Handler(commands.FailRebuild, rebuilds.fail_rebuild, replies.nothing, same.ARGUMENTS),
    Handler(commands.ClaimRebuild, claims.claim, claims.claimed, same.NEVER_SPENT),
    Reader(queries.PlanRebuild, planning.plan, after_repairs=True),
    Reader(queries.PlanMemory, rederive.plan),
    Reader(queries.Shadow, shadows.shadow),
    # The operator's accounts
    Reader(queries.GetPending, pending.get_pending, after_repairs=True),
    Reader(queries.Describe, cards.describe),
    Reader(queries.ListRepairs, past_repairs.list_repairs),
    Reader(queries.DescribeRepair, past_repairs.describe_repair, after_repairs=True),
    Reader(queries.Explain, accounts.explain),
    Reader(queries.ListHoldings, accounts.holdings),
    Reader(queries.GetReceipt, repairs.get_receipt, way=Way.RECEIPT, after_repairs=True),
    Reader(queries.AuditScope, reach.audit_scope),
    Reader(queries.AdvanceAudit, way=Way.AUDIT),
    # Subscribers
    Reader(queries.ListEvents, way=Way.FOLLOW),
    Reader(queries.ListRevocations, way=Way.FOLLOW),
    Reader(queries.ListChanges, way=Way.FOLLOW),
    Reader(queries.Bookmark, way=Way.FOLLOW),
    Reader(queries.Claim, way=Way.FOLLOW),
]

HANDLERS: dict[type[Request[Any]], Any] = {handler.request: handler for handler in _ALL}
