"""The operator's tables. Setting what is already set writes nothing."""

from typing import Any, cast

from msgspec import Struct, structs, to_builtins

from rescind_schema.api import commands
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.arguments import check_path
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.repair import retention
from rescind_streams.rules.text.where import compile_where
from rescind_streams.state.tables import Tables

_TABLES = ("retention_by_kind", "retention_by_source")


def set_trust(draft: Draft, actor: Actor, command: commands.SetTrust) -> Answer:
    return _set(draft, rows.Trust(command.source, command.authority))


def declare_tool(draft: Draft, actor: Actor, command: commands.DeclareTool) -> Answer:
    for path in (*(command.grounded or ()), *(command.identity or ())):
        check_path(path)
    compile_where(command.approve_when)
    when = None if command.approve_when is None else canonical(command.approve_when)
    terms = command.needs_grant, command.risk, command.grounded, command.identity, when
    return _set(draft, rows.Tool(command.name, command.effect, *terms))


def enrol(draft: Draft, actor: Actor, command: commands.Enrol) -> Answer:
    agent = draft.agent(command.name)
    return _set(draft, structs.replace(agent, **_given(command, agent)))


def set_policy(draft: Draft, actor: Actor, command: commands.SetPolicy) -> Answer:
    changes = _given(command, draft.policy)
    if changes.get("retention_seconds") == 0:
        changes["retention_seconds"] = None
    changes |= {name: tuple(sorted(changes[name].items())) for name in changes.keys() & _TABLES}
    if command.heal:
        changes["off_chosen"] = command.heal == "off"
    old, new = draft.policy, structs.replace(draft.policy, **changes)
    if any(getattr(old, name) != getattr(new, name) for name in ("retention_seconds", *_TABLES)):
        retention.start_over(draft)
    return _set(draft, new) if changes else Answer()


def _given(command: Struct, row: Struct) -> dict[str, Any]:
    values = {name: getattr(command, name, None) for name in row.__struct_fields__}
    return {name: value for name, value in values.items() if value is not None}


def _set(draft: Draft, row: rows.Policy | rows.Trust | rows.Tool | rows.Agent) -> Answer:
    if draft.row(row.id) != row:
        draft.emit(events.Configured(row))
    return Answer()


def policy(tables: Tables, command: commands.SetPolicy, decided: Decided) -> dict[str, Any]:
    shown: dict[str, Any] = structs.asdict(tables.policy)
    shown |= {"heal": tables.policy.clear or "off"}
    del shown["off_chosen"]
    return cast(dict[str, Any], to_builtins(shown | {name: dict(shown[name]) for name in _TABLES}))
