"""Idempotency keys: a command that is sent twice happens once (G1).

A key that comes again with another request is refused. Content is compared with what was stored,
so that nothing of it outlives an erasure. The rest is compared by a keyed hash.
"""

from typing import Any, TypeVar

from msgspec import structs, to_builtins

from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.api.requests import Command, name_of
from rescind_schema.errors import KeyReused
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import STAGED
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import Acted, TakenBack, only
from rescind_streams.rules.context import blobs
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Same, everything
from rescind_streams.rules.repair.selection import to_erase
from rescind_streams.rules.sessions import results
from rescind_streams.state.tables import NO_BODY, Tables

C = TypeVar("C", bound=Command[Any])


def digest_of(tables: Tables, command: Command[Any]) -> str:
    """An action's key holds for the whole space, so that two agents cannot both pay."""
    if isinstance(command, commands.Act):
        return tables.digest("act", command.key).hex()
    session = command.session if isinstance(command, commands.AddTurns) else None
    return tables.digest(name_of(type(command)), command.agent, session, command.key).hex()


def request_hash(tables: Tables, command: C, same: Same[C]) -> str:
    """The key goes in too, so that a guess at a request cannot be tried without it."""
    said = canonical(to_builtins(same.hashed(command)))
    return tables.digest("request", command.key, said)[:8].hex()


def earlier_answer(tables: Tables, command: C, same: Same[C], digest: str) -> Answer | None:
    answer = tables.find(Answer, f"answer/{digest}")
    if answer is None or _never_committed(tables, command, answer):
        return None
    differs = answer.request and answer.request != request_hash(tables, command, same)
    if differs or not same.stored(tables, command, answer):
        raise KeyReused("this key was already used for something else; give each write its own")
    # A tool that was paused is entered again, under the action that it has.
    paused = isinstance(command, commands.Act) and tables.node(Acted.of(answer).action).paused
    return None if paused else answer


def _never_committed(tables: Tables, command: Command[Any], answer: Answer) -> bool:
    """A key that was spent in a transaction that failed is free for the retry."""
    if not isinstance(command, commands.Remember) or not answer.ids:
        return False
    node = tables.node(answer.ids[0])
    elsewhere = node.transaction and tables.public(node.transaction) != command.transaction
    return bool(elsewhere and not node.held and not node.erased and node.state not in STAGED)


def _memories(command: commands.Remember | commands.Observe) -> list[commands.Memory]:
    return command.memories if isinstance(command, commands.Remember) else [command.memory]


def _beside_content(command: commands.Remember | commands.Observe) -> Any:
    """Not the session or the transaction: a retry may come from a new one."""
    return getattr(command, "partial", False), [
        (
            m.kind,
            m.source,
            m.confidence,
            m.parents,
            m.readers,
            m.scope,
            m.valid_from,
            m.valid_until,
            m.replaces,
            [name is None for name in (m.subject, m.attribute, m.owner)],
        )
        for m in _memories(command)
    ]


def _stored_memories(
    tables: Tables, command: commands.Remember | commands.Observe, answer: Answer
) -> bool:
    session = tables.resolve(rows.Session, command.session) if command.session else None
    memories, nodes = _memories(command), [tables.node(number) for number in answer.ids]
    return len(memories) == len(nodes) and all(
        _holds(tables, node, memory) and _serves(tables, node, memory, session)
        for node, memory in zip(nodes, memories, strict=True)
    )


def _holds(tables: Tables, node: Node, memory: commands.Memory) -> bool:
    body = tables.body(node)
    return node.erased or (
        canonical([body.text, body.value, body.metadata])
        == canonical([memory.text, memory.value, memory.metadata])
        and memory.subject in (None, body.subject)
        and memory.attribute in (None, body.attribute)
        # One that asked for another owner than it inherits was refused, and has the inherited one.
        and (memory.owner in (None, body.owner) or not node.order or bool(node.confirmed))
    )


def _serves(
    tables: Tables, node: Node, memory: commands.Memory, session: rows.Session | None
) -> bool:
    """Another session may have the first one's record only if it stands where the first did."""
    if node.session == (session.id if session else 0):
        return True
    here = tables.body(session) if session else NO_BODY
    there = tables.body(tables.need(rows.Session, node.session)) if node.session else NO_BODY
    if node.erased:
        return here.owner in (None, there.owner)
    return tables.body(node).owner == (here.owner or memory.owner) and here.context == there.context


def _stored_turns(tables: Tables, command: commands.AddTurns, answer: Answer) -> bool:
    nodes = [tables.node(number) for number in answer.ids]
    return len(command.turns) == len(nodes) and all(
        node.erased or canonical(blobs.whole_message(tables, node)) == canonical(turn.message)
        for node, turn in zip(nodes, command.turns, strict=True)
    )


def _stored_deed(tables: Tables, command: commands.Act, answer: Answer) -> bool:
    call = messages.as_call(command.call)
    tool, arguments = call.tool if call else command.tool, command.runs_with(call)
    action = tables.node(Acted.of(answer).action)
    return bool(action.deed and action.deed.tool == tool) and (
        action.erased or canonical(tables.body(action).arguments) == canonical(arguments)
    )


def _stored_grant(tables: Tables, command: commands.GrantTool, answer: Answer) -> bool:
    grant = tables.need(rows.Grant, only(answer))
    terms = tables.body(grant)
    return (grant.tool, grant.agent, grant.max_risk) == (
        command.tool,
        command.to,
        command.max_risk,
    ) and (
        grant.erased
        or canonical([terms.by, terms.owner, terms.arguments])
        == canonical([command.by, command.owner, command.arguments])
    )


def _stored_roots(tables: Tables, command: commands.Revoke, answer: Answer) -> bool:
    if answer.request:
        return True
    cascade, grants = TakenBack.of(answer)
    roots = tables.need(rows.Cascade, cascade).roots if cascade else ()
    return set(command.records) == set(map(tables.public, (*roots, *grants)))


def _already_erased(tables: Tables, command: commands.Erase, answer: Answer) -> bool:
    """A retry finds nothing that the first erasure would have found too."""
    if answer.request:
        return True
    first = tables.need(rows.Cascade, TakenBack.of(answer).cascade)
    roots, also = to_erase(tables, command)
    return {number for number in roots | also if number < first.id} <= {*first.roots, *first.also}


def _stored_correction(tables: Tables, command: commands.Correct, answer: Answer) -> bool:
    node = tables.node(tables.need(rows.Cascade, TakenBack.of(answer).cascade).correction)
    body = tables.body(node)
    metadata = body.metadata if command.metadata is None else command.metadata
    return node.erased or canonical([body.text, body.value, body.metadata]) == canonical(
        [command.text, command.value, metadata]
    )


def _give_result_again(draft: Draft, actor: Actor, answer: Answer) -> None:
    if actor.session:
        results.give_again(draft, actor, draft.node(Acted.of(answer).action))


ARGUMENTS: Same[Any] = Same()
#: For a command that changes nothing when it is sent again.
NEVER_SPENT: Same[Any] = Same(spends=lambda answer, wrote: False)
OBSERVED: Same[Any] = Same(_beside_content, _stored_memories)
#: To remember nothing spends the key too: that is how `memorize` marks a turn that held no fact.
MEMORIES: Same[Any] = Same(_beside_content, _stored_memories, spends=lambda answer, wrote: True)
TURNS: Same[commands.AddTurns] = Same(
    lambda command: (
        [(turn.parents, turn.action, turn.withheld) for turn in command.turns],
        command.after,
        command.effects,
        command.source,
    ),
    _stored_turns,
)
#: A key names one deed, whoever asks for it and on whatever basis, so that two cannot both pay.
#: A refusal does not spend it: the action may be tried again once the cause is mended.
DEED: Same[commands.Act] = Same(
    lambda command: None,
    _stored_deed,
    spends=lambda answer, wrote: wrote and not answer.refusal,
    again=_give_result_again,
)
GRANT: Same[commands.GrantTool] = Same(
    lambda command: (command.expires, command.seconds, command.uses), _stored_grant
)
REVOCATION: Same[commands.Revoke] = Same(
    lambda command: everything(structs.replace(command, records=tuple(sorted({*command.records})))),
    _stored_roots,
)
CORRECTION: Same[commands.Correct] = Same(
    lambda command: (command.record, command.note, command.by), _stored_correction
)
ERASURE: Same[commands.Erase] = Same(stored=_already_erased)
