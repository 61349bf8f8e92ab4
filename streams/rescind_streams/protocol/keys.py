"""Idempotency keys: a command that is sent twice happens once (G1)."""

from typing import Any

from rescind_schema import commands, rows
from rescind_schema.errors import KEY_REUSED, Invalid
from rescind_schema.requests import Command, name_of
from rescind_schema.rows import Answer
from rescind_schema.values import canonical
from rescind_schema.words import STAGED
from rescind_streams.state.tables import Tables


def digest_of(tables: Tables, command: Command[Any]) -> str:
    """An action's key holds for the whole space, so that two agents cannot both pay."""
    if isinstance(command, commands.Act):
        return tables.digest("act", command.key).hex()
    session = command.session if isinstance(command, commands.AddTurns) else None
    return tables.digest(name_of(type(command)), command.agent, session, command.key).hex()


def earlier_answer(tables: Tables, command: Command[Any], digest: str) -> Answer | None:
    answer = tables.find(Answer, f"answer/{digest}")
    if answer is None or _never_committed(tables, command, answer):
        return None
    if not _same(tables, command, answer):
        raise Invalid(KEY_REUSED)
    return answer


def _never_committed(tables: Tables, command: Command[Any], answer: Answer) -> bool:
    """A key that was spent in a transaction that failed is free for the retry."""
    if not isinstance(command, commands.Remember) or not answer.ids:
        return False
    node = tables.node(answer.ids[0])
    elsewhere = node.transaction and tables.public(node.transaction) != command.transaction
    return bool(elsewhere and not node.held and not node.erased and node.state not in STAGED)


def _same(tables: Tables, command: Command[Any], answer: Answer) -> bool:
    """Whether a command says what the first one with its key said, as far as is still known."""
    sent: list[Any]
    fields: tuple[str, ...]
    match command:
        case commands.Remember() | commands.Observe():
            memories = (
                command.memories if isinstance(command, commands.Remember) else [command.memory]
            )
            sent, fields = [[m.text, m.value] for m in memories], ("text", "value")
        case commands.AddTurns():
            sent, fields = [[turn.message] for turn in command.turns], ("message",)
        case commands.Act(tool=str(tool)):
            deed = tables.node(answer.ids[0]).deed
            if deed is None or deed.tool != tool:
                return False
            sent, fields = [[command.arguments]], ("arguments",)
        case commands.Revoke():
            roots = tables.need(rows.Cascade, answer.ids[0]).roots if answer.ids[0] else ()
            return set(command.records) == set(map(tables.public, (*roots, *answer.ids[1:])))
        case _:
            return True
    nodes = [tables.node(number) for number in answer.ids]
    return len(sent) == len(nodes) and all(
        node.erased or canonical([getattr(tables.body(node), f) for f in fields]) == canonical(said)
        for node, said in zip(nodes, sent, strict=True)
    )
