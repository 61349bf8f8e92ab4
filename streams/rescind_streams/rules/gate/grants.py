"""A person's yes to a tool, given beforehand."""

from typing import Any

from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.vocabulary import Risk
from rescind_schema.values import canonical
from rescind_streams.rules.gate.conditions import is_filter, meets
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.text.where import compile_where
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def find_grant(view: View, tool: rows.Tool, arguments: Any, owner: str | None) -> rows.Grant | None:
    """A grant that covers the action. One made for these very arguments is used first."""
    tables = view.tables
    general = None
    for number in tables.members(Index.UNSPENT_GRANTS):
        grant = tables.need(rows.Grant, number)
        if covers(tables, grant, tool.name, view.actor.writer.name, owner, view.risk, arguments):
            if tables.body(grant).arguments is not None:
                return grant
            general = general or grant
    return general


def covers(
    tables: Tables,
    grant: rows.Grant,
    tool: str,
    agent: str,
    owner: str | None,
    risk: Risk,
    arguments: Any,
) -> bool:
    return (
        grant.tool == tool
        and grant.uses > 0
        and not (grant.revoked or grant.erased)
        and grant.agent in (None, agent)
        and (grant.expires is None or tables.now < grant.expires)
        and not (grant.max_risk and risk.above(grant.max_risk))
        and (terms := tables.body(grant)).owner in (None, owner)
        and (terms.arguments is None or _allows(terms.arguments, arguments))
    )


def _allows(terms: dict[str, Any], arguments: Any) -> bool:
    if canonical(terms) == canonical(arguments):
        return True
    try:
        return (
            is_filter(terms) and compile_where(terms)(arguments) and bool(meets(terms, arguments))
        )
    except Invalid:
        return False  # Format 1 took any object for the arguments of one call.
