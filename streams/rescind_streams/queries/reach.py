"""The scope audit: where each preference and grant would still apply, by the ledger's own rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rescind_schema.api import queries
from rescind_schema.api.records import Reach
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Kind, Risk
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.gate.grants import covers
from rescind_streams.rules.lineage.ancestry import expired
from rescind_streams.rules.lineage.restrictions import EVERYWHERE, context_within
from rescind_streams.rules.reads.visibility import View
from rescind_streams.state.sieve import Sieve, sifted
from rescind_streams.state.tables import Tables

#: Stands for any value that nobody has used.
_OTHER = "\0other"
#: Always varied, whether or not a session has named one.
_RESOURCE = "resource"


class _Place(NamedTuple):
    owner: str | None
    risk: Risk | None
    context: Context


def sieve() -> Sieve:
    """For the rows that `audit_scope` reads. One session for each context key is enough."""
    first: dict[str, int] = {}

    def keeps(tables: Tables, row: rows.Row) -> bool:
        if isinstance(row, rows.Session):
            return row.id in [first.setdefault(key, row.id) for key in tables.body(row).context]
        return isinstance(row, rows.Grant) or (
            isinstance(row, Node) and row.kind is Kind.PREFERENCE
        )

    return Sieve(keeps)


def audit_scope(tables: Tables, actor: Actor, query: queries.AuditScope) -> list[Reach]:
    keys = {_RESOURCE: None}
    for row in (suspects := list(sifted(tables))):
        keys |= dict.fromkeys(tables.body(row).context if isinstance(row, rows.Session) else ())
    found: list[Reach] = []
    for row in suspects:
        if isinstance(row, Node) and row.kind is Kind.PREFERENCE and row.live:
            found += _of_preference(tables, row, list(keys))
        elif isinstance(row, rows.Grant):
            found += _of_grant(tables, row)
    return found


def _of_preference(tables: Tables, node: Node, keys: list[str]) -> Iterator[Reach]:
    if node.suspended or expired(node, tables.now):
        return
    body = tables.body(node)
    scope = body.scope or EVERYWHERE
    home = _Place(body.owner, Risk.LOW, context_within(scope))

    def applies(place: _Place) -> bool:
        # As the operator, who stands for whichever agent is among its readers.
        view = View(tables, Actor(None), place._replace(owner=place.owner or _OTHER))
        return view.permits(node, body) and view.sees(node)

    if not applies(home):
        return
    varied = dict.fromkeys([*keys, *scope.allow, *scope.exclude])
    other = [key for key in varied if applies(home._replace(context=home.context | {key: _OTHER}))]
    yield Reach(
        id=tables.public(node.id),
        kind="preference",
        text=body.text,
        scope=body.scope,
        risks=[risk for risk in Risk if applies(home._replace(risk=risk))],
        any_owner=applies(home._replace(owner=_OTHER)),
        any_value_of=other,
        unbounded=len(other) == len(varied),
    )


def _of_grant(tables: Tables, grant: rows.Grant) -> Iterator[Reach]:
    terms, tool = tables.body(grant), tables.tool(grant.tool)
    home: dict[str, Any] = {
        "agent": grant.agent or _OTHER,
        "owner": terms.owner,
        "risk": tool.risk,
        "arguments": terms.arguments or {},
    }

    def applies(**changes: Any) -> bool:
        return covers(tables, grant, grant.tool, **home | changes)

    if not applies():
        return
    any_arguments = applies(arguments=home["arguments"] | {_RESOURCE: _OTHER})
    yield Reach(
        id=tables.public(grant.id),
        kind="grant",
        text=grant.tool,
        risks=[risk for risk in Risk if not tool.risk.above(risk) and applies(risk=risk)],
        any_owner=applies(owner=_OTHER),
        any_value_of=["arguments"] if any_arguments else [],
        unbounded=any_arguments and applies(owner=_OTHER),
    )
