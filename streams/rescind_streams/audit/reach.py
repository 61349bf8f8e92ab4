"""Whom and where a record reaches, by asking about each reader and each context in turn."""

from collections.abc import Collection, Mapping

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Readers
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import Risk

_RISKS = list(Risk)
_UNRESTRICTED = Scope()
#: Stands for a key that a context lacks, and for every value that no scope mentions.
_OTHER = object()


def lets_in(readers: Readers, names: Collection[str]) -> bool:
    return all(any(name in names for name in clause) for clause in readers)


def may_read(agent: rows.Agent, readers: Readers) -> bool:
    return lets_in(readers, (agent.name, *agent.roles))


def no_more_readers(new: Readers, old: Readers) -> bool:
    """For each clause of `old`, try the reader who has every name but those in that clause."""
    names = {name for clause in new for name in clause}
    return not any(lets_in(new, names.difference(clause)) for clause in old)


def applies(scope: Scope | None, context: Mapping[str, object], risk: Risk | None) -> bool:
    scope = scope or _UNRESTRICTED
    return (risk is None or _RISKS.index(risk) <= _ceiling(scope)) and all(
        _takes(scope, key, context.get(key, _OTHER)) for key in (*scope.allow, *scope.exclude)
    )


def no_wider(new: Scope | None, old: Scope | None) -> bool:
    if old is None or new == old:
        return True
    new = new or _UNRESTRICTED
    tables = (new.allow, new.exclude, old.allow, old.exclude)
    wider = _ceiling(new) > _ceiling(old)
    for key in {key for table in tables for key in table}:
        values = [_OTHER, *(value for table in tables for value in table.get(key, ()))]
        taken = [value for value in values if _takes(new, key, value)]
        if not taken:
            return True
        wider |= not all(_takes(old, key, value) for value in taken)
    return not wider


def _takes(scope: Scope, key: str, value: object) -> bool:
    allowed = key not in scope.allow or value in scope.allow[key]
    return allowed and value not in scope.exclude.get(key, ())


def _ceiling(scope: Scope) -> int:
    return _RISKS.index(scope.max_risk or _RISKS[-1])
