"""A filter reads about as many rows as it finds, and finds what a scan would."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from rescind_schema.api import commands, queries
from rescind_streams.embedded import storage
from rescind_streams.rules.reads import candidates
from rescind_streams.state.store import MemoryStore
from tests.chats import user
from tests.verification.in_memory import InMemory

DAY = 86_400_000_000


class Clock:
    now = 20_000 * DAY

    def __call__(self):
        self.now += 1_000
        return self.now

    @property
    def time(self):
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self())


@pytest.fixture(scope="module")
def crowded():
    """One record that stands out, among 3,000."""
    books = InMemory(Clock())
    agent, filler = books.space.agent("a"), [{"text": "x", "subject": "order/1"}] * 500
    for batch in range(6):
        if batch == 3:
            books.since = books.clock.time
            books.odd = books.space.agent("b").remember("odd", source="crm", subject="user/7/name")
            books.until = books.clock.time
        agent.remember_many(filler)
    return books


@pytest.mark.parametrize("by", ["source", "agent", "time", "subject"])
def test_a_filter_does_not_read_the_whole_space(crowded, by, monkeypatch):
    asked = {
        "source": {"source": "crm"},
        "agent": {"agent": "b"},
        "time": {"since": crowded.since, "until": crowded.until},
        "subject": {"subject_prefix": "user/7"},
    }[by]
    read, row = [], MemoryStore.row
    monkeypatch.setattr(MemoryStore, "row", lambda store, key: read.append(key) or row(store, key))
    assert [record.id for record in crowded.space.records(**asked)] == [crowded.odd.id]
    if by == "subject":
        assert crowded.space.erase(subject="user/7/name", dry_run=True).erased == [crowded.odd.id]
    else:
        assert crowded.space.revoke(**asked, dry_run=True).revoked == [crowded.odd.id]
    assert len(read) < 400


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_what_a_scan_does(seed, monkeypatch):
    books, dice = InMemory().worked(seed, 200), random.Random(seed)
    everything = list(books.space.records())

    def ask(filters):
        found = books.call("s", queries.FindRecords(**filters)).items
        return books.call("s", queries.ListRecords(**filters, limit=1000)).items, found

    asked = []
    for record in dice.sample(everything, 25):
        since, until = sorted(dice.choice(everything).created_at for _ in range(2))
        asked += [{"source": record.source}, {"written_by": record.agent, "since": since}]
        asked += [{"since": since, "until": until + timedelta(microseconds=1)}]
        asked += [{"tool": record.tool}] if record.tool else []
    indexed = list(map(ask, asked))
    monkeypatch.setattr(
        candidates,
        "_blocks",
        lambda tables, filters, wanted, reverse: sorted(range(1, wanted.stop, 32), reverse=reverse),
    )
    assert indexed == list(map(ask, asked))


def test_time_is_found_although_a_clock_ran_fast_or_a_log_was_imported():
    books = InMemory(clock := Clock())
    agent, filler = books.space.agent("a"), [{"text": "x"}] * 100
    clock.now += 365 * DAY
    next_year = clock.time
    ahead = [record.id for record in agent.remember_many(filler)]
    clock.now -= 365 * DAY
    agent.remember_many(filler * 3)
    assert [record.id for record in books.space.records(since=next_year)] == ahead
    then = datetime(2001, 2, 3, tzinfo=UTC)
    old = {"writer": "a", "name": "old", "messages": [user("hello")], "times": [then]}
    books.call("s", commands.ImportTranscript(**old))
    agent.remember_many(filler)
    for more in ({}, {"agent": "a"}):
        found = books.space.records(until=then + timedelta(1), **more)
        assert [record.text for record in found] == ["hello"]
    assert books.space.audit().ok


def test_a_new_subscriber_reads_only_the_log_around_each_revocation():
    books = InMemory()
    agent, repairs = books.space.agent("a"), []
    for n in range(1500):
        record = agent.remember("x")
        if n in (700, 701, 1100):
            repairs.append(books.space.revoke(record).id)
    read, whole = [], books.read
    books.read = lambda after: (read.append(entry) or entry for entry in whole(after))
    page = books.call("s", queries.ListRevocations())
    assert ([each.id for each in page.items], page.cursor) == (repairs, len(books.entries))
    assert len(read) < 200


def test_erasing_an_owner_copies_only_the_names_that_are_stored_with_theirs(space, monkeypatch):
    fact = {"text": "x", "attribute": "a"}
    facts = [fact | {"subject": f"order/{n}", "owner": f"o{n % 8}"} for n in range(400)]
    space.agent("a").remember_many(facts)
    copied, copy = [], storage._copy_names

    def counted(sql):
        copied.extend(sql.execute("SELECT names FROM unscrubbed"))
        copy(sql)

    monkeypatch.setattr(storage, "_copy_names", counted)
    assert len(space.erase(owner="o3").erased) == 50
    assert len(copied) == 1
    left = [record.subject for record in space.records(subject_prefix="order/")]
    assert left == [f"order/{n}" for n in range(400) if n % 8 != 3]
