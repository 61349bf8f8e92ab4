"""Readers, owner and scope: how they compare, and how a record inherits them (G4)."""

from collections.abc import Sequence
from typing import NamedTuple

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node, Readers
from rescind_schema.stored.scope import Context, ContextValue, Scope
from rescind_streams.state.tables import Tables

EVERYWHERE = Scope()


class Inheritance(NamedTuple):
    readers: Readers
    scope: Scope | None
    #: More than one cannot be honoured.
    owners: tuple[str, ...]
    doomed: bool


_NOTHING = Inheritance((), None, (), False)


def inherit(tables: Tables, sources: Sequence[Node], owner: str | None) -> Inheritance:
    """Every restriction of a new record's parents and exposures, and of its session's owner."""
    if not sources and owner is None:
        return _NOTHING
    readers: Readers = ()
    scope, doomed = None, False
    owners = {owner: None}
    for source in sources:
        body = tables.body(source)
        readers = meet_readers(readers, source.readers)
        scope = meet_scopes(scope, body.scope)
        owners[body.owner] = None
        doomed |= source.doomed
    return Inheritance(readers, scope, tuple(filter(None, owners)), doomed)


def may_read(agent: rows.Agent | None, readers: Readers) -> bool:
    if agent is None or not readers:
        return True
    names = {agent.name, *agent.roles}
    return not any(names.isdisjoint(clause) for clause in readers)


def only(names: tuple[str, ...]) -> Readers:
    return (tuple(sorted(set(names))),) if names else ()


def meet_readers(one: Readers, other: Readers) -> Readers:
    """Those who may read both, less the clauses that a stricter one implies."""
    if not one or not other or one == other:
        return one or other
    clauses = {frozenset(clause) for clause in (*one, *other)}
    needed = [clause for clause in clauses if not any(rival < clause for rival in clauses)]
    return tuple(sorted(tuple(sorted(clause)) for clause in needed))


def readers_cover(wide: Readers, narrow: Readers) -> bool:
    return all(any(set(inner) <= set(outer) for inner in narrow) for outer in wide)


def asks_more_readers(tables: Tables, asked: tuple[str, ...], inherited: Readers) -> bool:
    if not asked:
        return bool(inherited)
    return not all(may_read(tables.agent(name), inherited) for name in asked)


def meet_scopes(one: Scope | None, other: Scope | None) -> Scope | None:
    """Where both apply. None is everywhere."""
    if one is None or other is None or one == other:
        scope = one or other
        return None if scope == EVERYWHERE else scope
    allow = one.allow | other.allow
    for key in one.allow.keys() & other.allow.keys():
        allow[key] = tuple(value for value in one.allow[key] if value in other.allow[key])
    exclude = {
        key: tuple(dict.fromkeys((*one.exclude.get(key, ()), *other.exclude.get(key, ()))))
        for key in one.exclude | other.exclude
    }
    risks = [risk for risk in (one.max_risk, other.max_risk) if risk]
    lowest = risks[-1] if len(risks) == 2 and risks[0].above(risks[1]) else next(iter(risks), None)
    return Scope(allow, exclude, lowest)


def scopes_overlap(one: Scope | None, other: Scope | None) -> bool:
    both = meet_scopes(one, other) or EVERYWHERE
    return all(_allowed(both, key) for key in both.allow)


def scope_covers(wide: Scope | None, narrow: Scope | None) -> bool:
    wide, narrow = wide or EVERYWHERE, narrow or EVERYWHERE
    if wide.max_risk and (narrow.max_risk is None or narrow.max_risk.above(wide.max_risk)):
        return False
    for key, values in wide.allow.items():
        if key not in narrow.allow or not _allowed(narrow, key) <= set(values):
            return False
    return all(
        _allowed(narrow, key).isdisjoint(values)
        if key in narrow.allow
        else set(values) <= set(narrow.exclude.get(key, ()))
        for key, values in wide.exclude.items()
    )


def context_within(scope: Scope | None) -> Context:
    """A context that has an allowed value for each key that the scope confines."""
    scope = scope or EVERYWHERE
    return {
        key: value
        for key, values in scope.allow.items()
        for value in values
        if value not in scope.exclude.get(key, ())
    }


def asks_wider_scope(asked: Scope, bound: Scope | None) -> bool:
    """A key that `asked` leaves out is inherited. Naming a value beyond `bound` is asking."""
    if bound is None or asked == EVERYWHERE:
        return bound is not None
    if asked.max_risk and bound.max_risk and asked.max_risk.above(bound.max_risk):
        return True
    return any(
        value in bound.exclude.get(key, ()) or value not in bound.allow.get(key, (value,))
        for key in asked.allow
        for value in _allowed(asked, key)
    )


def _allowed(scope: Scope, key: str) -> set[ContextValue]:
    return set(scope.allow[key]) - set(scope.exclude.get(key, ()))
