"""The operator's verbs for documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import structs

from rescind._handles.reading import Reader
from rescind_schema import limits
from rescind_schema.api import commands, queries
from rescind_schema.api.commands import DOCUMENT_BYTES, Document
from rescind_schema.api.documents import DocumentInfo, Reliance, Synced
from rescind_schema.api.records import Record
from rescind_schema.api.requests import build
from rescind_schema.errors import Invalid

#: One request has so many documents at most, and about so many characters.
_PART_DOCUMENTS, _PART_CHARS = 200, 2 * limits.MIB
_PAGE = limits.PAGE_ITEMS


class Documents(Reader):
    """The methods of a `Space` that keep documents."""

    def sync(
        self,
        source: str,
        documents: Mapping[str, str | Document | Mapping[str, Any]],
        *,
        keep: Iterable[str] = (),
        force: bool = False,
        dry_run: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> Synced:
        """Store all that a source now has, as passages with the source's trust.

        An unchanged passage keeps its id. One that was edited or removed is out of date, which
        taints nobody. One that was revoked or erased stays so. If a sync is interrupted, each
        document has its old version or its new one: run it again.

        Args:
            source: The name that `trust` rates, such as "helpdesk".
            documents: By name, each one's text or a `Document`. The source's others are removed.
            keep: The names of documents that stay as they are, such as files that were unreadable.
            force: Go ahead even if that removes most of the source.
            dry_run: Report what would happen, and change nothing.
            progress: Is told how many documents are done, and how many there are.

        Raises:
            Invalid: It would remove more than half of the source's documents, as an empty or
                unmounted folder would. Nothing was changed.
        """
        if not isinstance(documents, Mapping) or isinstance(keep, str):
            raise Invalid("give the documents as a dict by name, and `keep` as a list of names")
        synced = Synced(dry_run=dry_run)
        given = {name: _checked(name, document) for name, document in documents.items()}
        # A blank document has no passages, so it counts as one that is gone.
        present = {name: each for name, each in given.items() if each.text.strip()}
        names = [*present, *keep]
        for name in [name for name, d in present.items() if len(d.text) > DOCUMENT_BYTES]:
            synced.unreadable[name] = f"a document may have {DOCUMENT_BYTES:,} bytes; split it"
            del present[name]

        def send(**fields: Any) -> Synced:
            return self._channel.send(commands.Sync, source=source, force=force, **fields)

        removes, done = send(keep=names, dry_run=True), 0
        for part in _parts(present):
            _add(synced, send(documents=part, partial=True, dry_run=dry_run))
            if progress:
                progress(done := done + len(part), len(present))
        _add(synced, removes if dry_run else send(keep=names))
        return synced

    def documents(self, source: str | None = None) -> Iterator[DocumentInfo]:
        """Iterate over the documents, each with its latest version.

        Args:
            source: Only those of this source.
        """
        return self._channel.pages(queries.ListDocuments, source=source)

    def document(self, name: str, *, source: str | None = None) -> DocumentInfo:
        """A document with its last 100 versions, even if it has been removed.

        Args:
            name: Its name.
            source: Needed only if several sources have a document of that name.
        """
        return self._channel.send(queries.GetDocument, name=name, source=source)

    def relied_on(self, document: str, *, source: str | None = None) -> Reliance:
        """The actions and memories that used a document's old wording. Nothing is changed.

        If that was wrong, and not only old, revoke its `passages`.

        Args:
            document: The document's name.
            source: Needed only if several sources have a document of that name.
        """
        repair = self._channel.send(
            commands.Revoke, document=document, source=source, outdated=True, dry_run=True
        )

        def records(ids: list[str]) -> list[Record]:
            pages = (ids[at : at + _PAGE] for at in range(0, len(ids), _PAGE))
            return [record for page in pages for record in self.get_many(page)]

        used = records(repair.used)
        return Reliance(
            passages=[record for record in used if record.kind == "passage"],
            actions=records([*repair.irreversible, *repair.compensations]),
            memories=[record for record in used if record.kind != "passage"],
            in_doubt=records(repair.in_doubt),
        )


def _checked(name: str, document: str | Document | Mapping[str, Any]) -> Document:
    """Every document is checked before the first is sent."""
    if isinstance(document, str):
        return Document(text=document)
    if not isinstance(document, Document | Mapping):
        raise Invalid(f"{name}: expected text or a Document, not {type(document).__name__}")
    try:
        fields = structs.asdict(document) if isinstance(document, Document) else document
        return build(Document, fields)
    except Invalid as error:
        raise Invalid(f"{name}: {error}") from None


def _parts(documents: dict[str, Document]) -> Iterator[dict[str, Any]]:
    part: dict[str, Any] = {}
    size = 0
    for name, document in documents.items():
        if part and (len(part) == _PART_DOCUMENTS or size + len(document.text) > _PART_CHARS):
            yield part
            part, size = {}, 0
        part[name], size = structs.asdict(document), size + len(document.text)
    if part:
        yield part


def _add(total: Synced, part: Synced) -> None:
    for heading in ("added", "changed", "removed", "replaced", "withheld"):
        getattr(total, heading).extend(getattr(part, heading))
    total.unreadable.update(part.unreadable)
