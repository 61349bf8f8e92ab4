"""One sync: compare, then cut outside the engine's turn, then write a few documents an entry.

Nothing marks a sync as under way. Each document changes in one entry, so one that was killed leaves
whole versions behind, and running it again does the rest. Removals come last, so that a document
which was renamed is never missing.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from hashlib import sha256
from typing import NamedTuple, TypeVar

from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.api.commands import DOCUMENT_BYTES, Document
from rescind_schema.api.documents import Synced
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events
from rescind_schema.stored.rows import Answer, Version
from rescind_schema.values import canonical
from rescind_streams.documents import cutting
from rescind_streams.engine.loop import Engine
from rescind_streams.rules.actor import identify
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.reads import documents
from rescind_streams.rules.syncing import Edition, Shelf, digest, taken_back
from rescind_streams.state.tables import Tables

_Sized = TypeVar("_Sized", Edition, Version)

#: Documents share an entry up to about this many passages, or a tenth of a second of its turn.
_PASSAGES_AN_ENTRY = 500


class _Comparison(NamedTuple):
    #: The documents that may have changed, and those that have not but hold what was taken back.
    unknown: list[str]
    withheld: list[str]
    removals: list[Version]


class Syncing:
    def __init__(
        self, engine: Engine, command: commands.Sync, stored: Callable[[dict[int, str]], None]
    ) -> None:
        """`stored` is called after each entry, with the texts of its new passages by id."""
        self._engine, self._command, self._stored = engine, command, stored
        self._documents = {
            documents.spelling(name): Document(text=given) if isinstance(given, str) else given
            for name, given in command.documents.items()
        }
        if len(self._documents) < len(command.documents):
            raise Invalid("two documents have one name, with its accents written in two ways")
        self._fingerprints = {name: _fingerprint(name, d) for name, d in self._documents.items()}
        self._synced = Synced(dry_run=command.dry_run)

    def run(self) -> Synced:
        unknown, withheld, removals = self._engine.read(self._compare)
        self._synced.withheld.extend(withheld)
        for editions in _batches(self._editions(unknown)):
            self._write(partial(_store, editions))
        for versions in _batches(removals):
            self._write(partial(_remove, versions))
        return self._synced

    def _compare(self, draft: Draft) -> _Comparison:
        command, source = self._command, self._command.source
        identify(draft, command)
        held = {version.name_tag: version for version in documents.current(draft, source)}
        tags = {name: documents.name_tag(draft, name) for name in self._documents}
        bad, unknown, withheld = {node.id for node in taken_back(draft, source)}, [], []
        for name, fingerprint in self._fingerprints.items():
            version = held.get(tags[name])
            if not version or version.digest != digest(draft, source, fingerprint):
                unknown.append(name)
            elif not bad.isdisjoint(version.passages):
                withheld.append(name)
        named = {*tags.values(), *(documents.name_tag(draft, name) for name in command.keep)}
        removals = [] if command.partial else [v for tag, v in held.items() if tag not in named]
        blank = [n for n in unknown if tags[n] in held and not self._documents[n].text.strip()]
        if 2 * (going := len(removals) + len(blank)) > len(held) and not command.force:
            raise Invalid(
                f"this would remove {going:,} of the {len(held):,} documents of '{source}', so "
                "nothing was changed; if they are really gone, sync again with force"
            )
        # A retry reports what the first try did, too.
        self._synced = Synced(dry_run=command.dry_run)
        self._report(_described(draft, [draft.need(Version, n) for n in self._answer(draft).ids]))
        return _Comparison(unknown, withheld, removals)

    def _editions(self, names: list[str]) -> Iterator[Edition]:
        for name in names:
            given = self._documents[name]
            try:
                _check(given.text)
                passages = cutting.cut(given.text, given.format or cutting.format_of(name))
                fingerprint = self._fingerprints[name]
                edition = Edition(name, passages, given.readers, given.metadata, fingerprint)
                edition.size()
            except Invalid as error:
                self._synced.unreadable[name] = str(error)
            else:
                yield edition

    def _write(self, change: Callable[[Draft, Shelf], list[Version]]) -> None:
        def work(draft: Draft) -> tuple[Synced, Shelf]:
            shelf = Shelf(draft, self._command.source)
            versions = change(draft, shelf)
            if versions and self._command.key:
                answer = self._answer(draft)
                numbers = (*answer.ids, *(version.id for version in versions))
                draft.emit(events.Answered(Answer(numbers, digest=answer.digest)))
            return _described(draft, versions), shelf

        dry_run = self._command.dry_run
        done, shelf = (self._engine.read if dry_run else self._engine.write)(work)
        self._report(done)
        self._synced.withheld.extend(shelf.withheld)
        if not dry_run:
            self._stored(shelf.written)

    def _answer(self, tables: Tables) -> Answer:
        """The versions that have been stored under the request's key."""
        if not (key := self._command.key):
            return Answer()
        said = self._command.source, sorted(self._fingerprints.values()), self._command.keep
        hashed = tables.digest("sync", key, said).hex()
        return tables.find(Answer, f"answer/{hashed}") or Answer(digest=hashed)

    def _report(self, done: Synced) -> None:
        for heading in ("added", "changed", "removed", "replaced"):
            getattr(self._synced, heading).extend(getattr(done, heading))


def _check(text: str) -> None:
    if (size := len(text.encode())) > DOCUMENT_BYTES:
        raise Invalid(f"a document may have {DOCUMENT_BYTES:,} bytes, and this has {size:,}")
    if "\0" in text:
        raise Invalid("it holds a null character, so it is not text, or was wrongly decoded")


def _fingerprint(name: str, given: Document) -> bytes:
    rest = name, cutting.EDITION, given.format, sorted(given.readers), canonical(given.metadata)
    return sha256(codec.encode((given.text, rest))).digest()


def _store(editions: list[Edition], draft: Draft, shelf: Shelf) -> list[Version]:
    return list(filter(None, map(shelf.store, editions)))


def _remove(versions: list[Version], draft: Draft, shelf: Shelf) -> list[Version]:
    """A document that another sync has changed meanwhile is left to that one."""
    return [shelf.remove(each) for each in versions if draft.need(Version, each.id).latest]


def _batches(items: Iterable[_Sized]) -> Iterator[list[_Sized]]:
    batch: list[_Sized] = []
    load = 0.0
    for item in items:
        size = item.size() if isinstance(item, Edition) else 0
        share = max(len(item.passages) / _PASSAGES_AN_ENTRY, size / limits.GROUP_BYTES)
        if batch and load + share > 1:
            yield batch
            batch, load = [], 0
        batch.append(item)
        load += share
    if batch:
        yield batch


def _described(tables: Tables, versions: list[Version]) -> Synced:
    synced = Synced()
    for version in versions:
        known = version.previous and tables.need(Version, version.previous).passages
        names = synced.changed if known else synced.added
        if name := documents.cover(tables, version).subject:
            (names if version.passages else synced.removed).append(name)
        retired = map(tables.node, version.retired)
        synced.replaced.extend(tables.public(node.id) for node in retired if not node.erased)
    return synced
