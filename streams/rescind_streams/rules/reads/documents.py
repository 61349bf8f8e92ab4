"""Finding a document's versions and passages. A name is stored only as a keyed hash."""

import unicodedata
from collections.abc import Iterator
from typing import Any

from rescind_schema.errors import Invalid, NotFound
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node, Version
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.rules.records import slots
from rescind_streams.state.store import Index, tool_key
from rescind_streams.state.tables import NO_BODY, Tables


def spelling(name: str) -> str:
    """macOS gives an accent in a file's name as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", name)


def tag(tables: Tables, *words: object) -> int:
    return int.from_bytes(tables.digest(*words)[:8], signed=True)


def name_tag(tables: Tables, name: str) -> int:
    return tag(tables, "document", spelling(name))


def current(tables: Tables, source: str | None, after: int = 0) -> Iterator[Version]:
    """The latest version of each document that a source has, or that any has."""
    numbers = tables.members(Index.DOCUMENTS, tool_key(source) if source else 0, after)
    found = (tables.need(Version, number) for number in numbers)
    return (version for version in found if source in (None, version.source))


def versions(tables: Tables, name: str, source: str | None) -> Iterator[Version]:
    """Newest first."""
    numbers = tables.members(Index.VERSIONS, name_tag(tables, name), reverse=True)
    found = (tables.need(Version, number) for number in numbers)
    return (version for version in found if source in (None, version.source))


def history(tables: Tables, name: str, source: str | None) -> list[Version]:
    """As `versions`, for a caller who names one document."""
    if not (found := list(versions(tables, name, source))):
        raise NotFound(f"no document {name!r} has been synced; documents() lists their names")
    if len(sources := sorted({version.source for version in found})) > 1:
        raise Invalid(f"{' and '.join(sources)} each have a document {name!r}; name the source")
    return found


def passages(tables: Tables, name: str, source: str | None, *, outdated: bool) -> list[int]:
    """Those of all its versions, or only those that are out of date."""
    found = history(tables, name, source)
    numbers = {number for version in found for number in version.retired}
    if not outdated:
        numbers.update(node.id for node in standing_for(tables, found[0].passages))
    return sorted(numbers)


def standing_for(tables: Tables, numbers: tuple[int, ...]) -> Iterator[Node]:
    """Passages that are up to date, and the corrections and confirmed copies of them."""
    for passage in map(tables.node, numbers):
        members = slots.members(tables, passage.line)
        yield from (n for n in members if n.id >= passage.id and n.kind is Kind.PASSAGE)


def cover(tables: Tables, version: Version) -> Body:
    """Each passage has its document's name and metadata, so these go when the last is erased."""
    nodes = map(tables.node, version.passages or version.retired)
    return next((tables.body(node) for node in nodes if not node.erased), NO_BODY)


def own_fields(metadata: dict[str, Any]) -> dict[str, Any]:
    """A passage's metadata, less what the ledger put there."""
    return {key: value for key, value in metadata.items() if key not in ("document", "heading")}
