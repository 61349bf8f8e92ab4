"""The reply to a command, or the error that its refusal becomes."""

from typing import Any

from msgspec import structs

from rescind_schema import commands, rows
from rescind_schema.errors import Blocked, Error, Forbidden, Rejected, SessionTainted
from rescind_schema.records import Record
from rescind_schema.requests import Command
from rescind_schema.rows import Answer, Node
from rescind_schema.words import Kind, Outcome, Reason
from rescind_streams.protocol.ancestry import Ancestry
from rescind_streams.protocol.decide import Decided
from rescind_streams.protocol.restrictions import may_read
from rescind_streams.queries import present
from rescind_streams.state.tables import Tables

_REJECTED = {
    Reason.BAD_PARENT: "it comes from a record that is quarantined or was taken back{of}; "
    "write it again from sound sources, in a clean session",
    Reason.STALE: "it rests on something that is out of date{of}; read again, then write",
    Reason.LAUNDERING: "it asks for more readers than it inherits, or for another owner; "
    "leave those out, or have the operator declassify its source",
    Reason.OVERGENERALIZED: "it asks for a wider scope than its sources or its session; narrow it",
    Reason.WEAK_EVIDENCE: "its confidence and its authority are both too low; "
    "cite a better source, or have the operator confirm it",
    Reason.EXPIRED: "its validity has already ended",
    Reason.OUTRANKED: "a record of higher authority holds its slot{of}",
    Reason.DISPUTED: "a source of equal authority says otherwise{of}; "
    "the operator can confirm one side or revoke the other",
    Reason.ABORTED: "its transaction was aborted or its lease ran out; begin a new one",
}

_BLOCKED = {
    Reason.TAINTED: "its session has seen a record that was taken back; rebuild it if "
    "nobody has, then read its messages again",
    Reason.NO_BASIS: "it has no basis; pass the records that it rests on as `basis`",
    Reason.REVOKED: "its basis was revoked, or comes from a record that was{of}",
    Reason.SUPERSEDED: "its basis rests on a value that has been replaced{of}; read the new one",
    Reason.QUARANTINED: "its basis rests on a quarantined record{of}; see space.pending()",
    Reason.DISPUTED: "its basis rests on a disputed record{of}; the operator can settle that",
    Reason.EXPIRED: "its basis rests on a record that is not valid now{of}",
    Reason.SUSPENDED: "its basis rests on a suspended record{of}",
    Reason.OUT_OF_SCOPE: "its basis does not apply to this agent, context or risk{of}",
    Reason.LAUNDERING: "its basis mixes the records of two owners",
    Reason.IN_FLIGHT: "a record that bears on it is not yet committed{of}; try again after that",
    Reason.REPEATED: "it repeats an action that a repair listed as irreversible{of}; "
    "the operator must acknowledge that one first",
    Reason.IMMATURE: "its basis is not action-safe{of}; it needs a confirmation or a grant",
    Reason.NEEDS_GRANT: "it needs a grant, and none covers this call (at high risk, preferences "
    "alone are no basis)",
}


def reply(tables: Tables, command: Command[Any], decided: Decided) -> Any:
    """An error is returned rather than raised, since the refusal's events must be kept."""
    answer = decided.answer
    # A repeat must not hand an agent what has been taken back since the first time.
    guarded = decided.repeated and command.agent is not None

    def record(number: int) -> Record:
        node = tables.node(number)
        return present.record(tables, node, withhold=guarded and Ancestry(tables).tainted(node))

    if isinstance(command, commands.Act):
        return _decision(tables, command, answer)
    if answer.refusal and (answer.refusal is Reason.ABORTED or not _each_alone(command)):
        refused = record(answer.culprit)
        why = _REJECTED[answer.refusal].format(of=f" ({refused.cause})" if refused.cause else "")
        return Rejected(
            f"{refused.id} was rejected ({answer.refusal}): {why}", answer.refusal, refused
        )
    match command:
        case commands.Remember() | commands.Validate() | commands.Commit() | commands.AddTurns():
            return [record(number) for number in answer.ids]
        case commands.Rewind():
            ancestry, turns = Ancestry(tables), map(tables.node, answer.ids)
            return [present.record(tables, t, withhold=ancestry.tainted(t)) for t in turns]
        case commands.Settle():
            node = tables.node(answer.ids[0])
            withhold = bool(command.agent) and Ancestry(tables).tainted(node)
            return present.record(tables, node, withhold=withhold)
        case commands.Observe() | commands.Acknowledge() | commands.Amend():
            return record(answer.ids[0])
        case commands.Begin():
            return tables.public(answer.ids[0])
        case commands.OpenSession():
            return present.session(tables, tables.need(rows.Session, answer.ids[0]))
        case commands.Compensate():
            claimed = tables.node(answer.ids[0]).outcome is Outcome.COMPENSATING
            return commands.Decision(record(answer.ids[0]), claimed)
        case commands.GrantTool():
            return present.grant(tables, tables.need(rows.Grant, answer.ids[0]))
        case commands.SetPolicy():
            return structs.asdict(tables.policy)
        case commands.RebuildMemory():
            return record(answer.ids[0]) if answer.ids else None
        case commands.CommitRebuild():
            return present.rebuilt(tables, answer.ids[0]) if answer.ids else None
        case commands.ImportTranscript():
            added = [tables.row(number) for number in answer.ids]
            kinds = [row.kind for row in added if isinstance(row, Node)]
            return commands.Imported(
                sessions=sum(isinstance(row, rows.Session) for row in added),
                turns=kinds.count(Kind.TURN),
                actions=kinds.count(Kind.ACTION),
            )
    return None


def _each_alone(command: Command[Any]) -> bool:
    return isinstance(command, commands.Remember | commands.Commit) and command.partial


def _decision(tables: Tables, command: commands.Act, answer: Answer) -> commands.Decision | Error:
    if answer.refusal:
        culprit = f" ({tables.public(answer.culprit)})" if answer.culprit else ""
        why = _BLOCKED[answer.refusal].format(of=culprit)
        error = SessionTainted if answer.refusal is Reason.TAINTED else Blocked
        return error(f"the action was blocked ({answer.refusal}): {why}", answer.refusal)
    nodes = [tables.node(number) for number in answer.ids]
    action = nodes[0]
    assert action.deed is not None
    owner = tables.body(action).owner
    here = tables.resolve(rows.Session, command.session) if command.session else None
    asking_for = tables.body(here).owner if here else command.owner
    if not may_read(tables.agent(command.agent or ""), action.readers) or (
        owner and asking_for not in (None, owner)
    ):
        return Forbidden(
            "this key was used for an action that you may not read; it was not run again"
        )
    run = action.outcome is Outcome.IN_DOUBT and action.deed.attempt == command.attempt
    ancestry = Ancestry(tables)
    shown = [present.record(tables, node, withhold=ancestry.tainted(node)) for node in nodes]
    return commands.Decision(shown[0], run, shown[1] if shown[1:] else None)
