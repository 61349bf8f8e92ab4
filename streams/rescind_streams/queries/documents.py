"""The operator's view of documents."""

from itertools import islice

from rescind_schema.api import queries
from rescind_schema.api.documents import DocumentInfo, DocumentVersion
from rescind_schema.api.records import Page
from rescind_schema.stored.rows import Version
from rescind_schema.values import instant
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.reads import documents
from rescind_streams.state.tables import Tables

#: Versions in one reply. Each lists its passages.
_VERSIONS = 100


def get_document(tables: Tables, actor: Actor, query: queries.GetDocument) -> DocumentInfo:
    found = documents.history(tables, query.name, query.source)
    return _info(tables, found[:_VERSIONS], documents.spelling(query.name))


def list_documents(
    tables: Tables, actor: Actor, query: queries.ListDocuments
) -> Page[DocumentInfo]:
    found = list(islice(documents.current(tables, query.source, query.after), _VERSIONS))
    named = ((version, documents.cover(tables, version).subject) for version in found)
    items = [_info(tables, [version], name) for version, name in named if name]
    return Page(items, found[-1].id if len(found) == _VERSIONS else None)


def _info(tables: Tables, versions: list[Version], name: str) -> DocumentInfo:
    latest = versions[0]
    metadata = documents.cover(tables, latest).metadata
    return DocumentInfo(
        name=name,
        source=latest.source,
        readers=latest.readers,
        metadata=documents.own_fields(metadata),
        versions=[
            DocumentVersion(
                id=tables.public(version.id),
                synced_at=instant(version.time),
                passages=[tables.public(number) for number in version.passages],
                replaced=[tables.public(number) for number in version.retired],
            )
            for version in versions
        ],
    )
