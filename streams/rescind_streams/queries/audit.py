"""Auditing a space that is in use, and comparing its tables with the fold of its log (G7).

The space is held only for a batch of keys or of rows at a time, so writers carry on.
"""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice

from rescind_schema import codec, rows
from rescind_schema.contents import BODY, RESULT, VECTOR
from rescind_schema.errors import Corrupt
from rescind_schema.findings import Audit
from rescind_streams.audit import Auditor
from rescind_streams.audit.tally import Invariant
from rescind_streams.engine import Engine
from rescind_streams.protocol.draft import Draft
from rescind_streams.state.fold import fold
from rescind_streams.state.store import Index, Key, MemoryStore, Store

#: Entries read at a time, and rows or keys looked up in one turn at the space.
_ENTRIES_A_BATCH = 256
_ROWS_A_TURN = 1_000

_INDEXES_OF: dict[type[rows.Row], tuple[Index, ...]] = {
    rows.Node: (Index.CHILDREN, Index.SLOT, Index.HOLDERS, Index.NOTES),
    rows.Session: (Index.TIMELINE, Index.REBUILDS, Index.NOTES),
    rows.Transaction: (Index.STAGED, Index.READS),
    rows.Cascade: (Index.STEPS, Index.WITHIN),
    rows.Grant: (Index.NOTES,),
}

Place = Key | tuple[Index, int]


def audit(engine: Engine, noted: str | None = None) -> Audit:
    return _Auditing(engine, noted).run()


class _Auditing:
    def __init__(self, engine: Engine, noted: str | None) -> None:
        self._engine = engine
        self._auditor = Auditor(engine.space, self._keys, noted=noted)
        self._expect = partial(self._auditor.tally.expect, Invariant.STATE)
        self._folded = MemoryStore()
        self._known_keys: dict[int, bytes] = {}
        self._holding = False
        self._comparable = True

    def run(self) -> Audit:
        self._read_to(self._engine.read(lambda draft: draft.store.head.seq))
        places = iter(self._places())
        while self._comparable and (batch := list(islice(places, _ROWS_A_TURN))):
            self._engine.read(partial(self._compare, batch))
        return self._auditor.finish()

    def _read_to(self, end: int) -> None:
        """Stops at the tables' head, since the vault may not know the keys of later entries."""
        chain = self._auditor.chain
        if end <= chain.head.seq:
            return
        entries = islice(self._engine.storage.log.read(chain.head.seq), end - chain.head.seq)
        while not chain.broken and (batch := list(islice(entries, _ENTRIES_A_BATCH))):
            self._auditor.read(batch)
            self._comparable &= not chain.broken
            if self._comparable:
                self._fold(batch)

    def _fold(self, batch: list[bytes]) -> None:
        try:
            for data in batch:
                entry = codec.decode_entry(data)
                fold(self._folded, entry, codec.head_after(entry, data), self._known_keys.get)
        except (Corrupt, TypeError, ValueError) as error:
            self._comparable = self._expect(False, f"the log cannot be folded: {error}")

    def _keys(self, wanted: Collection[int]) -> dict[int, bytes]:
        vault = self._engine.storage.vault
        self._known_keys = {}

        def fetch(batch: list[int], _: Draft | None = None) -> None:
            self._known_keys.update((row, key) for row in batch if (key := vault.key(row)))

        rest = iter(wanted)
        while batch := list(islice(rest, _ROWS_A_TURN)):
            if self._holding:
                fetch(batch)
            else:
                self._engine.read(partial(fetch, batch))
        return self._known_keys

    def _places(self) -> list[Place]:
        """Tables cannot be listed, so ask also for the settings that a forger would add."""
        folded = self._folded
        places: set[Place] = {"policy", *folded.rows, *folded.links}
        places.update((index, 0) for index in Index if Index.GRANTS <= index < Index.NAMED)
        for row in folded.rows.values():
            if isinstance(row.id, int):
                places.update((index, row.id) for index in _INDEXES_OF.get(type(row), ()))
            if isinstance(row, rows.Node):
                places.update((f"agent/{row.agent}", f"trust/{row.agent}", f"trust/{row.source}"))
                places.update([f"tool/{row.deed.tool}"] if row.deed else ())
        return list(places)

    def _compare(self, places: list[Place], draft: Draft) -> None:
        self._holding = True
        self._read_to(draft.store.head.seq)
        self._holding = False
        if self._comparable and draft.store.head != self._folded.head:
            message = "the tables' head is not the log's: its last entries were edited or dropped"
            self._comparable = self._expect(False, message)
        for place in places if self._comparable else ():
            try:
                same = list(_at(draft.store, place)) == list(_at(self._folded, place))
            except (Corrupt, ValueError):
                same = False
            if isinstance(place, int):
                self._expect(same, "the tables differ from the log at {}", place)
            else:
                name = place if isinstance(place, str) else f"index {place[0].name.lower()}"
                self._expect(same, f"the tables differ from the log at {name}")


def _at(store: Store, place: Place) -> Iterator[object]:
    if isinstance(place, tuple):
        yield from store.members(*place, 0, False)
        return
    yield (row := store.row(place))
    if isinstance(row, rows.Erasable):
        yield from (store.part(row.id, name) for name in (BODY, RESULT, VECTOR))
