"""Hashed links stay readable through erasures of any size, and in partitions of bounded size."""

from collections import deque

import pytest

from rescind_streams.cluster import links, pages
from rescind_streams.cluster.database import ReadTooLarge, Writes
from rescind_streams.processors.rebuild import catch_up
from rescind_streams.state.store import Changes, Index
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import Loaded, eventful_life, state_by_log

KEY = 12345


class Listing:
    """One key of an index of content, written straight into the table."""

    def __init__(self, cluster, name, members):
        self._database, self._name = cluster.database, name
        self.place = (name, pages.shard_of(Index.OWNED, KEY, 0), int(Index.OWNED), KEY)
        changes, writes = (
            Changes(links={(Index.OWNED, KEY): dict.fromkeys(members, True)}),
            Writes(),
        )
        pages.write(writes, name, 1, changes, (), range(1, 1))
        self._database.write(writes)

    def erase(self, members):
        pages.erase(
            writes := Writes(), self._name, (pages.Name(Index.OWNED, KEY, m) for m in members)
        )
        self._database.write(writes)

    def read(self, ids, reverse=False):
        """Its members, and how many of the reads passed many tombstones."""
        members, slow = [], 0
        while ids:
            stretch = links.read(self._database, self.place, ids, reverse=reverse)
            if stretch.many_tombstones:
                links.cover_gaps(self._database, self.place, stretch)
            members, slow = members + stretch.members, slow + stretch.many_tombstones
            ids = ids[: -len(stretch.ids)] if reverse else ids[len(stretch.ids) :]
        return sorted(members), slow


@pytest.mark.parametrize("reverse", [False, True])
def test_one_large_erasure(quiet, name, reverse):
    kept, ids = [1, 60_010], range(70_000)
    listing = Listing(quiet, name, kept)
    listing.erase(range(2, 60_002))
    with pytest.raises(ReadTooLarge):
        quiet.database.run(links._DOWN if reverse else links._UP, *listing.place, 0, ids[-1])
    members, slow = listing.read(ids, reverse)
    assert members == kept and slow
    eventually(lambda: listing.read(ids, reverse) == (kept, 0), seconds=20)


def test_steady_retention_leaves_reads_as_cheap_as_at_first(quiet, name):
    listing, day = Listing(quiet, name, range(1, 3_001)), 600
    for end in range(day, 3_000, day):
        listing.erase(range(end - day + 1, end + 1))
        members, slow = listing.read(range(3_001))
        assert members == list(range(end + 1, 3_001)) and slow == 1
        eventually(lambda members=members: listing.read(range(3_001)) == (members, 0), seconds=20)


def test_a_gateway_lists_and_erases_past_the_tombstones_of_another_owner(quiet, elsewhere, name):
    writer = Loaded(quiet, name)
    orders = [{"text": "x", "subject": f"order/{n}", "owner": "acme"} for n in range(700)]
    writer.agent.remember_many(orders)
    bobs = writer.agent.remember("x", subject="order/bob", owner="bob")
    catch_up(quiet)
    writer.space.erase(owner="acme")
    catch_up(quiet)
    assert Loaded(elsewhere, name).space.erase(subject="order/bob", dry_run=True).erased == [
        bobs.id
    ]
    assert Loaded(elsewhere, name).state() == writer.state()


def test_each_era_has_partitions_of_its_own(new_namespace, name, monkeypatch):
    monkeypatch.setattr(pages, "ERA", pages.BLOCK)
    with new_namespace().connect() as cluster:
        writer = Loaded(cluster, name)
        batch = [{"text": "x", "owner": "eve"}, {"text": "y"}] * 130
        first = []
        for era in range(3):
            first += writer.agent.remember_many(batch, key=f"era {era}")
            writer.agent.session(f"in era {era}")
            catch_up(cluster)
        deque(eventful_life(writer.space))
        catch_up(cluster)

        reader = Loaded(cluster, name)
        assert reader.state() == state_by_log(cluster, name)
        assert [
            r for era in range(3) for r in reader.agent.remember_many(batch, key=f"era {era}")
        ] == first
        for place, members in reader.state()["links"].items():
            down = reader.engine.read(lambda d, at=place: list(d.store.members(*at, 0, True)))
            assert down == members[::-1]
        found = cluster.database.run("SELECT shard, kind, block FROM pages")
        owned = [(shard, block // pages.ERA) for shard, kind, block in found if kind == Index.NAMED]
        assert len(dict(owned)) == len(set(owned)) and len({era for _, era in owned}) > 2
        assert {shard for shard, *_ in found} <= set(
            pages.shards(reader.storage.store.head.last_id)
        )
