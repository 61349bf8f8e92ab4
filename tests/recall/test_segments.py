"""The stored search index, on a folder and on the cluster."""

import sqlite3
import struct
import uuid
from contextlib import ExitStack, closing

import pytest

import rescind
from rescind_streams.search import indexer, loader, segments
from rescind_streams.search.models import Models
from tests.erasure.residue import on_disk

NOTES = 120


def lengths(texts):
    return [[1.0, len(text)] for text in texts]


@pytest.fixture(params=["folder", pytest.param("cluster", marks=pytest.mark.cluster)])
def anew(request, tmp_path, serve):
    """Gives one space as a new process has it: on the cluster, as a new gateway does."""
    name = f"test-{uuid.uuid4().hex[:12]}"

    def open_space(embedder=None):
        if request.param == "folder":
            return stack.enter_context(rescind.open(tmp_path, embedder=embedder)).space(name)
        site, models = request.getfixturevalue("cluster"), Models.chosen(embedder, None)
        served = serve(site, models=models)
        return served.open(served.token()).space(name)

    with ExitStack() as stack:
        yield open_space


@pytest.fixture
def space(anew):
    return anew()


@pytest.fixture
def read(monkeypatch):
    """The owner of each record that any index has read."""
    owners, entry_of = [], loader.entry_of

    def spy(tables, number):
        entry = entry_of(tables, number)
        owners.extend([entry.owner] if entry else [])
        return entry

    monkeypatch.setattr(loader, "entry_of", spy)
    return owners


def fill(space, size=NOTES):
    owners = (None, "ann", "bob")
    notes = ({"text": f"note n{n} of {who}", "owner": who} for n in range(size) for who in owners)
    return space.agent("a").remember_many(notes)


def found(space, query="note n7", owner="ann"):
    records = space.agent("a").recall(query, owner=owner) if owner else space.search(query)
    return [(record.id, record.score) for record in records]


@pytest.mark.parametrize("embedder", [None, lengths])
def test_one_owners_recall_reads_only_its_parts_and_a_later_process_reads_few(anew, read, embedder):
    fill(anew(embedder=embedder))
    first = found(anew(embedder=embedder))
    assert (set(read), len(read)) == ({None, "ann"}, 2 * NOTES)
    read.clear()
    assert found(anew(embedder=embedder)) == first
    assert len(read) < NOTES / 2


def test_the_operators_search_is_stored_too_and_takes_in_what_is_new(space, anew, read):
    fill(space)
    assert found(anew(), owner=None)
    late = space.agent("a").remember("a late arrival", owner="cy")
    read.clear()
    assert found(anew(), "arrival", owner=None)[0][0] == late.id
    assert len(read) < NOTES / 2


def test_a_process_that_stays_open_stores_each_segment_that_it_completes(space, anew, read):
    for _ in range(12):
        space.agent("a").remember_many([{"text": "note"}] * 100)
        found(space, "note")
    read.clear()
    found(anew(), "note")
    assert len(read) < 1200 - 32


def test_owners_parts_are_dropped_when_they_grow_too_large(space, monkeypatch):
    fill(space)
    expected = [found(space, owner=owner) for owner in ("ann", "bob")]
    monkeypatch.setattr(indexer, "_OWNED_BYTES", 0)
    found(space, owner="cy")
    assert [found(space, owner=owner) for owner in ("ann", "bob")] == expected


def test_erasure_makes_every_copy_of_a_segment_unreadable(space, anew, read, monkeypatch):
    sealed, seal = [], segments.seal

    def spy(name, last, keys, content):
        sealed.append((name, dict(keys), seal(name, last, keys, content)))
        return sealed[-1][-1]

    monkeypatch.setattr(segments, "seal", spy)
    fill(space, 40)
    canary = space.agent("a").remember("the canary sings", owner="ann")
    fill(space, 40)
    for owner in ("ann", None):
        assert found(anew(embedder=lengths), "canary", owner)[0][0] == canary.id
    space.erase(canary)
    number = int(canary.id.rpartition("-")[2])
    holding = [each for each in sealed if number in each[1]]
    assert any(b"canari" in segments.unseal(*each) for each in holding)
    for name, keys, data in holding:
        del keys[number]
        assert segments.unseal(name, keys, data) is None
    sealed.clear()
    for owner in ("ann", None):
        assert found(anew(), "canary", owner) == []
    assert sealed
    assert not any(b"canari" in segments.unseal(*each) for each in sealed)


def test_no_file_holds_a_word_an_owner_or_a_vector_of_a_segment(tmp_path):
    vector = [0.6, 0.8] * 4
    with rescind.open(tmp_path, embedder=lambda texts: [vector] * len(texts)) as ledger:
        agent = ledger.space().agent("a")
        agent.remember_many([{"text": "zanzibar", "owner": "zebulon"}] * NOTES)
        assert agent.recall("zanzibar", owner="zebulon")
        traces = [b"zanzibar", b"zebulon", struct.pack("<8f", *vector)]
        assert on_disk(tmp_path, {"any": traces}) == set()


@pytest.mark.parametrize("damage", ["x''", "'text'", "substr(data, 1, 30)", "zeroblob(99)"])
def test_a_damaged_segment_is_built_again(tmp_path, damage):
    with rescind.open(tmp_path) as ledger:
        fill(ledger.space("s"))
        expected = found(ledger.space("s"))
    with closing(sqlite3.connect(tmp_path / "s.rescind")) as sql, sql:
        assert sql.execute(f"UPDATE segments SET data = {damage}").rowcount
    with rescind.open(tmp_path) as ledger:
        assert found(ledger.space("s")) == expected
