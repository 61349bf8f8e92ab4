"""How an answer becomes a reply. An error is returned, not raised: a refusal's events are kept."""

from typing import Any

from rescind_schema.api import commands
from rescind_schema.api.records import Record
from rescind_schema.api.requests import Command
from rescind_schema.errors import Error, Rejected
from rescind_schema.stored.vocabulary import Reason
from rescind_streams.rules.answers import only
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.reads import views
from rescind_streams.rules.refusals import REJECTED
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


def _each(tables: Tables, command: Command[Any], decided: Decided) -> list[Record]:
    return [_shown(tables, command, decided, number) for number in decided.answer.ids]


def _shown(tables: Tables, command: Command[Any], decided: Decided, number: int) -> Record:
    """A repeat must not hand an agent what has been taken back since the first time."""
    node = tables.node(number)
    guarded = decided.repeated and command.agent is not None
    return views.record(tables, node, withhold=guarded and Ancestry(tables).tainted(node))


def _rejection(tables: Tables, command: Command[Any], decided: Decided) -> Rejected | None:
    if (reason := decided.answer.refusal) is None:
        return None
    refused = _shown(tables, command, decided, decided.answer.culprit)
    why = REJECTED[reason].format(of=f" ({refused.cause})" if refused.cause else "")
    return Rejected(f"{refused.id} was rejected ({reason}): {why}", reason, refused)
