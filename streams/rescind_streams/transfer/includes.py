"""What an import and a restore check, so that no link is left dangling."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from rescind_schema.errors import Invalid, NotFound
from rescind_schema.stored.rows import Include
from rescind_streams import deletion, register
from rescind_streams.engine.fence import open_space
from rescind_streams.ports import Site
from rescind_streams.register import Rights

#: A space's prefix, and its last entry.
Extent = tuple[str, int]


def check(
    site: Site,
    space: str,
    includes: Iterable[Include],
    rights: Rights = register.every_space,
    coming: Mapping[str, Extent] | None = None,
) -> list[Include]:
    """Raise unless the ledger has all that an archive links to, or is about to. Returns those.

    An include of a space that was deleted ends by itself.
    """
    found = []
    for include in includes:
        if rights(include.space) and _is_there(site, include, coming or {}):
            found.append(include)
        elif not include.ended:
            raise Invalid(
                f"'{space}' includes '{include.space}' as of its entry {include.seen:,}, and the "
                "ledger has no such space that you may use; import that first, from an archive "
                "that is at least as new"
            )
    return found


def admit(site: Site, space: str, includes: Iterable[Include], rights: Rights) -> None:
    for include in check(site, space, includes, rights):
        register.enter(site.registry, space, include.space, ended=include.ended)


def _is_there(site: Site, include: Include, coming: Mapping[str, Extent]) -> bool:
    prefix, end = coming.get(include.space) or _extent(site, include.space)
    whole = prefix == include.prefix and end >= include.seen
    return whole or deletion.find(site.registry, include.space) is not None


def _extent(site: Site, space: str) -> Extent:
    with suppress(NotFound), open_space(site, space) as engine:
        return engine.read(lambda now: (now.prefix, now.store.head.seq))
    return "", 0
