"""How an answer becomes a reply. An error is returned, not raised: a refusal's events are kept."""

from typing import Any

from msgspec import structs

from rescind_schema import commands, records, rows
from rescind_schema.errors import Blocked, Error, Forbidden, Rejected, SessionTainted
from rescind_schema.records import Record
from rescind_schema.requests import Command
from rescind_schema.rows import Node
from rescind_schema.words import Kind, Outcome, Reason
from rescind_streams.protocol import present, receipts, results
from rescind_streams.protocol.ancestry import Ancestry
from rescind_streams.protocol.answers import Acted, only
from rescind_streams.protocol.commands.handler import Decided
from rescind_streams.protocol.commands.refusals import BLOCKED, REJECTED
from rescind_streams.protocol.commands.sweep import has_upkeep
from rescind_streams.protocol.gate import approvals
from rescind_streams.protocol.restrictions import may_read
from rescind_streams.state.tables import Tables


def nothing(tables: Tables, command: Command[Any], decided: Decided) -> None:
    return None


def record(tables: Tables, command: Command[Any], decided: Decided) -> Record | Error:
    return _rejection(tables, command, decided) or _shown(
        tables, command, decided, only(decided.answer)
    )


def record_if_made(
    tables: Tables, command: Command[Any], decided: Decided
) -> Record | Error | None:
    return record(tables, command, decided) if decided.answer.ids else None


def all_records(tables: Tables, command: Command[Any], decided: Decided) -> list[Record] | Error:
    return _rejection(tables, command, decided) or _each(tables, command, decided)


def committed(
    tables: Tables, command: commands.Remember | commands.Commit, decided: Decided
) -> list[Record] | Error:
    """With `partial`, each record says for itself how it fared."""
    if command.partial and decided.answer.refusal is not Reason.ABORTED:
        return _each(tables, command, decided)
    return all_records(tables, command, decided)


def dropped_turns(tables: Tables, command: commands.Rewind, decided: Decided) -> list[Record]:
    ancestry, turns = Ancestry(tables), map(tables.node, decided.answer.ids)
    return [present.record(tables, turn, withhold=ancestry.tainted(turn)) for turn in turns]


def settled(tables: Tables, command: commands.Settle, decided: Decided) -> Record:
    node = tables.node(only(decided.answer))
    withhold = bool(command.agent) and Ancestry(tables).tainted(node)
    shows = results.shown_to(tables, command.agent, None) if command.agent else None
    return present.record(tables, node, withhold=withhold, shows=shows)


def transaction(tables: Tables, command: commands.Begin, decided: Decided) -> str:
    return tables.public(only(decided.answer))


def session(tables: Tables, command: commands.OpenSession, decided: Decided) -> records.SessionInfo:
    return present.session(tables, tables.need(rows.Session, only(decided.answer)))


def claim(tables: Tables, command: commands.Compensate, decided: Decided) -> commands.Decision:
    action = tables.node(only(decided.answer))
    return commands.Decision(present.record(tables, action), action.outcome is Outcome.COMPENSATING)


def grant(tables: Tables, command: commands.GrantTool, decided: Decided) -> records.Grant:
    return present.grant(tables, tables.need(rows.Grant, only(decided.answer)))


def policy(tables: Tables, command: commands.SetPolicy, decided: Decided) -> dict[str, Any]:
    return structs.asdict(tables.policy)


def rebuilt(
    tables: Tables, command: commands.CommitRebuild, decided: Decided
) -> records.Rebuilt | None:
    return present.rebuilt(tables, only(decided.answer)) if decided.answer.ids else None


def imported(
    tables: Tables, command: commands.ImportTranscript, decided: Decided
) -> commands.Imported:
    added = [tables.row(number) for number in decided.answer.ids]
    kinds = [row.kind for row in added if isinstance(row, Node)]
    return commands.Imported(
        sessions=sum(isinstance(row, rows.Session) for row in added),
        turns=kinds.count(Kind.TURN),
        actions=kinds.count(Kind.ACTION),
    )


def repair(
    tables: Tables, command: commands.Revoke | commands.Correct, decided: Decided
) -> records.Repair:
    return receipts.repair(tables, decided.answer, dry_run=command.dry_run, agent=command.agent)


def receipt(tables: Tables, command: commands.Erase, decided: Decided) -> records.Receipt:
    return receipts.receipt(tables, decided.answer, dry_run=command.dry_run)


def more_upkeep(tables: Tables, command: commands.Sweep, decided: Decided) -> bool:
    return has_upkeep(tables)


def decision(tables: Tables, command: commands.Act, decided: Decided) -> commands.Decision | Error:
    answer = decided.answer
    if answer.refusal:
        culprit = f" ({tables.public(answer.culprit)})" if answer.culprit else ""
        why = BLOCKED[answer.refusal].format(of=culprit)
        detail = answer.detail
        if answer.refusal is Reason.DENIED:
            detail = approvals.decision_on(tables, answer.culprit)[1]
        said = f"the action was blocked ({answer.refusal}): {why}{f' ({detail})' if detail else ''}"
        if answer.refusal is Reason.TAINTED:
            return SessionTainted(said)
        waits = answer.refusal in (Reason.NEEDS_APPROVAL, Reason.DENIED)
        return Blocked(said, answer.refusal, tables.public(answer.culprit) if waits else None)
    nodes = [tables.node(number) for number in Acted.of(answer) if number]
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
    shows = results.shown_to(tables, command.agent or "", asking_for)
    shown = [present.record(tables, n, withhold=not shows(n), shows=shows) for n in nodes]
    return commands.Decision(shown[0], run, shown[1] if shown[1:] else None)


def _each(tables: Tables, command: Command[Any], decided: Decided) -> list[Record]:
    return [_shown(tables, command, decided, number) for number in decided.answer.ids]


def _shown(tables: Tables, command: Command[Any], decided: Decided, number: int) -> Record:
    """A repeat must not hand an agent what has been taken back since the first time."""
    node = tables.node(number)
    guarded = decided.repeated and command.agent is not None
    return present.record(tables, node, withhold=guarded and Ancestry(tables).tainted(node))


def _rejection(tables: Tables, command: Command[Any], decided: Decided) -> Rejected | None:
    if (reason := decided.answer.refusal) is None:
        return None
    refused = _shown(tables, command, decided, decided.answer.culprit)
    why = REJECTED[reason].format(of=f" ({refused.cause})" if refused.cause else "")
    return Rejected(f"{refused.id} was rejected ({reason}): {why}", reason, refused)
