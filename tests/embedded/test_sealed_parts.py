"""Where a record's sealed parts lie in the file."""

import sqlite3
from contextlib import closing

import pytest

import rescind
from rescind_schema.stored import codec

PLACES = {"north": [1, 0], "east": [0, 1], "up": [1, 0.1], "right": [0.1, 1]}


class Compass:
    name = "compass"

    def __init__(self):
        self.asked = []

    def __call__(self, texts):
        self.asked += texts
        return [PLACES[text] for text in texts]


@pytest.fixture
def file(tmp_path):
    with rescind.open(tmp_path, embedder=Compass()) as ledger:
        space = ledger.space("s")
        north, _ = space.agent("a").remember_many([{"text": "north"}, {"text": "east"}])
        space.narrow(north, scope={"max_risk": "high"})
    with closing(sqlite3.connect(tmp_path / "s.rescind", isolation_level=None)) as sql:
        yield sql


def sealed_in(file):
    entries = [codec.decode_entry(data) for (data,) in file.execute("SELECT entry FROM log")]
    return [sealed for entry in entries for sealed in entry.sealed]


def test_a_vector_is_stored_once_and_found_again(file, tmp_path):
    stored = (tmp_path / "s.rescind").read_bytes()
    assert [stored.count(s.data) for s in sealed_in(file) if s.part == "vector"] == [1, 1]
    with rescind.open(tmp_path, embedder=(compass := Compass())) as ledger:
        found = [ledger.space("s").agent("a").recall(way)[0].text for way in ("up", "right")]
    assert found == ["north", "east"]
    assert compass.asked == ["up", "right"]


def test_a_text_is_stored_once_and_its_latest_wording_is_read(file, tmp_path):
    stored = (tmp_path / "s.rescind").read_bytes()
    assert [stored.count(s.data) for s in sealed_in(file) if s.part == "body"] == [1] * 4
    with rescind.open(tmp_path) as ledger:
        north, east = ledger.space("s").records()
    assert (north.text, north.scope.max_risk, east.text) == ("north", "high", "east")


@pytest.mark.parametrize(("count", "words"), [(40, 2000), (300, 1)])
def test_one_text_of_a_large_entry_is_read_without_the_rest(tmp_path, monkeypatch, count, words):
    with rescind.open(tmp_path) as ledger:
        texts = [{"text": f"{n} {'long ' * words}"} for n in range(count)]
        written = ledger.space("s").agent("a").remember_many(texts)
    monkeypatch.delattr(codec, "decode_sealed")
    with rescind.open(tmp_path) as ledger:
        assert ledger.space("s").get(written[7].id).text == written[7].text


def test_the_audit_notices_a_vector_that_points_to_another_entry(file, tmp_path):
    file.execute("UPDATE parts SET data = data + 1 WHERE typeof(data) = 'integer'")
    with rescind.open(tmp_path) as ledger:
        assert {found.check for found in ledger.space("s").audit().violations} == {"state"}


def test_no_key_is_used_twice_with_one_nonce(file):
    sealed = sealed_in(file)
    assert len([part for part in sealed if part.id == 1]) == 3
    assert len({(part.id, part.data[:12]) for part in sealed}) == len(sealed)
    keys = [key for (key,) in file.execute("SELECT key FROM keys")]
    assert len(set(keys)) == len(keys) == 3
