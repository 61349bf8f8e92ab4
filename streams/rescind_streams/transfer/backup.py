"""A back-up of a whole ledger: a folder with an archive of each space.

    NAME.archive      a space's log, and the keys that it has not erased
    spaces.json       the names of the spaces, so that a missing archive is noticed
    erasures.jsonl    how each erasure began and what it destroyed, and each deleted space; ids only

Each run reads from the ledger only the entries that are new. It replaces the archives that have
changed, which is how erased keys leave the folder. The list of erasures is what keeps them out when
an older copy of the folder is restored.
"""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct, json

from rescind_schema.api.records import Event
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Corrupt, Invalid, NotFound, Unavailable
from rescind_schema.fields import SpaceName
from rescind_schema.stored import codec, events
from rescind_streams import deletion, register
from rescind_streams.embedded.files import FileLock, sync, sync_folder
from rescind_streams.engine.fence import open_space
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Site
from rescind_streams.queries.audit import audit
from rescind_streams.queries.feed import events_of
from rescind_streams.transfer import archive, exporting, importing, includes, reerasing

ERASURES = "erasures.jsonl"
_SPACES = "spaces.json"
_DRAFT, _LOCK = ".draft", ".lock"

#: Takes what is being done, how much of it is done, and how much there is.
Report = Callable[[str, int, int], None]
#: Gives the spaces in the order that is cheapest to read, each with the site to read it from.
Visit = Callable[[list[str]], Iterable[tuple[str, Site]]]


class Restored(Struct, frozen=True):
    space: str
    entries: int
    #: Keys that the archive holds and that were left out, because a later erasure names them.
    withheld: int
    violations: list[str]


def back_up(
    site: Site,
    folder: Path,
    key: bytes,
    visit: Visit | None = None,
    report: Report = lambda *_: None,
) -> list[Moved]:
    """Writers carry on. Each space is kept as of one moment, and a crash spoils no earlier file."""
    with _writing(folder):
        known = set(_names(folder)) if (folder / _SPACES).exists() else set()
        erasures = read_erasures([folder / ERASURES]) if (folder / _SPACES).exists() else []
        saved = []
        for space, source in _sources_last(site, visit):
            path = _archive_of(folder, space)
            try:
                with open_space(source, space) as engine:
                    _bring_up_to_date(engine, path, key, partial(report, f"Backing up '{space}'"))
            except NotFound:
                continue  # Its first write never landed, or it has been deleted.
            with path.open("rb") as file:
                erasures += _erasures_in(file, key)
                saved.append(archive.summary(file, key))
        deleted = {gone.space: deletion.as_event(gone) for gone in deletion.deleted(site.registry)}
        latest = {each.space: each for each in saved if each.space not in deleted}
        saved = [latest[space] for space in sorted(latest)]
        lines = dict.fromkeys(json.encode(e) + b"\n" for e in (*erasures, *deleted.values()))
        _replace(folder / ERASURES, lines)
        names = known.union(each.space for each in saved).difference(deleted)
        _replace(folder / _SPACES, [json.encode(sorted(names))])
        for space in deleted:
            _archive_of(folder, space).unlink(missing_ok=True)
    return saved


def restore(
    site: Site,
    folder: Path,
    key: bytes,
    erasures: Sequence[Event],
    report: Report = lambda *_: None,
) -> list[Restored]:
    """Every archive is checked before any is imported. If interrupted, it can be run again."""
    erasures = [*read_erasures([folder / ERASURES]), *erasures]
    deletions = [event for event in erasures if event.type == deletion.EVENT]
    erasures = list(filter(reerasing.is_erasure, erasures))
    deleted = {*deletion.names(site.registry), *(event.space for event in deletions)}
    spaces = [space for space in _names(folder) if space not in deleted]
    with tempfile.TemporaryDirectory() as scratch:
        staged, extents, including = [], {}, {}
        for space in spaces:
            with _reading(_archive_of(folder, space)) as file:
                before = importing.check(file, key)
                if before.moved.space != space:
                    raise Invalid(f"{file.name} holds '{before.moved.space}', and not '{space}'")
                path = _archive_of(Path(scratch), space)
                with path.open("wb") as amended:
                    amended.writelines(archive.write(reerasing.amended(file, key, erasures), key))
                staged.append((path, len(before.erased)))
                extents[space], including[space] = (
                    (before.prefix, len(before.hashes)),
                    before.includes,
                )
            report("Checking archives", len(staged), len(spaces))
        for space, sources in including.items():
            kept = [each for each in sources if each.space not in deleted]
            includes.check(site, space, kept, coming=extents)
        for event in deletions:
            deletion.remember(site.registry, event)
        staged.sort(key=lambda each: bool(including[each[0].stem]))
        return [_import(site, path, key, erased, report) for path, erased in staged]


def read_erasures(paths: Iterable[Path]) -> list[Event]:
    """From files of events, one a line, as `rescind events --json` prints them."""
    found = []
    for path in paths:
        with _reading(path) as file:
            for number, line in enumerate(file, 1):
                if not (line := line.removeprefix(b"\xef\xbb\xbf").strip()):
                    continue
                try:
                    event = json.decode(line, type=Event)
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    raise Invalid(f"line {number} of {path} is not an event: {error}") from None
                if event.time.tzinfo is None:
                    raise Invalid(f"the time on line {number} of {path} has no zone")
                if reerasing.is_erasure(event) or event.type == deletion.EVENT:
                    found.append(event)
    return found


def _sources_last(site: Site, visit: Visit | None) -> Iterator[tuple[str, Site]]:
    """So no archive links to more of an included space than the back-up has of that."""

    def visited(spaces: list[str]) -> Iterable[tuple[str, Site]]:
        return visit(spaces) if visit and spaces else ((space, site) for space in spaces)

    sources = set(register.sources(site.registry))
    yield from visited([space for space in site.spaces() if space not in sources])
    yield from visited(sorted(set(register.sources(site.registry)) & set(site.spaces())))


def _import(site: Site, path: Path, key: bytes, erased_before: int, report: Report) -> Restored:
    with path.open("rb") as file:
        checked = importing.check(file, key)
        space = checked.moved.space
        importing.import_space(site, checked, partial(report, f"Restoring '{space}'"))
    with open_space(site, space, fence=False) as engine:
        violations = [found.message for found in audit(engine).violations]
    return Restored(space, checked.moved.entries, len(checked.erased) - erased_before, violations)


def _bring_up_to_date(engine: Engine, path: Path, key: bytes, progress: exporting.Progress) -> None:
    """Raises if the ledger has less than the back-up, which is when the back-up matters most."""
    if not path.exists():
        _replace(path, archive.write(exporting.frames(engine, (), progress), key))
        return
    with _reading(path) as file:
        kept, head = archive.summary(file, key), engine.read(lambda tables: tables.store.head)
        if (head.seq, head.hash.hex()) == (kept.entries, kept.head):
            return
        first_new = head.seq > kept.entries and next(engine.storage.log.read(kept.entries), None)
        if not first_new or codec.decode_link(first_new).previous.hex() != kept.head:
            raise Corrupt(
                f"the log of '{engine.space}' does not continue {path}, so that was not replaced; "
                "if this ledger was restored or begun again, back it up to a new folder"
            )
        frames = exporting.frames(engine, archive.items(file, key), progress)
        draft = _draft(path, archive.write(frames, key))
    draft.replace(path)


def _erasures_in(file: IO[bytes], key: bytes) -> Iterator[Event]:
    entries = (codec.decode_entry(item.entry) for item in archive.items(file, key))
    first = next(entries)
    prefix = next(e.row.prefix for e in first.events if isinstance(e, events.Created))
    for entry in chain([first], entries):
        if any(isinstance(event, events.CascadeBegan | events.Erased) for event in entry.events):
            yield from filter(reerasing.is_erasure, events_of(entry, prefix))


def _archive_of(folder: Path, space: str) -> Path:
    return folder / f"{space}.archive"


def _names(folder: Path) -> list[str]:
    with _reading(folder / _SPACES) as file:
        try:
            return json.decode(file.read(), type=list[SpaceName])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"{file.name} is damaged: {error}") from None


def _reading(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                held.enter_context(closing(FileLock(folder / _LOCK, seconds=0))).acquire()
            except (TimeoutError, sqlite3.OperationalError):
                raise Unavailable(f"another back-up is writing to {folder}") from None
            # A draft that is left behind holds keys which no later run would take out.
            held.callback((folder / _DRAFT).unlink, missing_ok=True)
            yield
            sync_folder(folder)
        except OSError as error:
            raise Invalid(f"{folder} cannot be written: {error.strerror}") from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    _draft(path, chunks).replace(path)


def _draft(path: Path, chunks: Iterable[bytes]) -> Path:
    draft = path.with_name(_DRAFT)
    with draft.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        sync(file.fileno())
    return draft
