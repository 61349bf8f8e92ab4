"""Idempotency keys: a command that is sent twice happens once (G1)."""

from collections.abc import Callable
from typing import Any, TypeVar

from rescind_schema import commands, rows
from rescind_schema.errors import KEY_REUSED, Invalid
from rescind_schema.requests import Command, name_of
from rescind_schema.rows import Answer
from rescind_schema.values import canonical
from rescind_schema.words import STAGED
from rescind_streams.protocol.answers import Acted, TakenBack
from rescind_streams.state.tables import Tables

C = TypeVar("C", bound=Command[Any])

#: Whether a command says what the first one with its key said, as far as is still known.
Same = Callable[[Tables, C, Answer], bool]


def digest_of(tables: Tables, command: Command[Any]) -> str:
    """An action's key holds for the whole space, so that two agents cannot both pay."""
    if isinstance(command, commands.Act):
        return tables.digest("act", command.key).hex()
    session = command.session if isinstance(command, commands.AddTurns) else None
    return tables.digest(name_of(type(command)), command.agent, session, command.key).hex()


def earlier_answer(tables: Tables, command: C, same: Same[C], digest: str) -> Answer | None:
    answer = tables.find(Answer, f"answer/{digest}")
    if answer is None or _never_committed(tables, command, answer):
        return None
    if not same(tables, command, answer):
        raise Invalid(KEY_REUSED)
    return answer


def _never_committed(tables: Tables, command: Command[Any], answer: Answer) -> bool:
    """A key that was spent in a transaction that failed is free for the retry."""
    if not isinstance(command, commands.Remember) or not answer.ids:
        return False
    node = tables.node(answer.ids[0])
    elsewhere = node.transaction and tables.public(node.transaction) != command.transaction
    return bool(elsewhere and not node.held and not node.erased and node.state not in STAGED)


def same_key(tables: Tables, command: Command[Any], answer: Answer) -> bool:
    return True


def same_memories(
    tables: Tables, command: commands.Remember | commands.Observe, answer: Answer
) -> bool:
    memories = command.memories if isinstance(command, commands.Remember) else [command.memory]
    return _holds(tables, answer, ("text", "value"), [[m.text, m.value] for m in memories])


def same_turns(tables: Tables, command: commands.AddTurns, answer: Answer) -> bool:
    return _holds(tables, answer, ("message",), [[turn.message] for turn in command.turns])


def same_deed(tables: Tables, command: commands.Act, answer: Answer) -> bool:
    if command.tool is None:
        return True
    deed = tables.node(Acted.of(answer).action).deed
    return bool(deed and deed.tool == command.tool) and _holds(
        tables, answer, ("arguments",), [[command.arguments]]
    )


def same_records(tables: Tables, command: commands.Revoke, answer: Answer) -> bool:
    cascade, grants = TakenBack.of(answer)
    roots = tables.need(rows.Cascade, cascade).roots if cascade else ()
    return set(command.records) == set(map(tables.public, (*roots, *grants)))


def _holds(tables: Tables, answer: Answer, fields: tuple[str, ...], sent: list[Any]) -> bool:
    nodes = [tables.node(number) for number in answer.ids]
    return len(sent) == len(nodes) and all(
        node.erased or canonical([getattr(tables.body(node), f) for f in fields]) == canonical(said)
        for node, said in zip(nodes, sent, strict=True)
    )
