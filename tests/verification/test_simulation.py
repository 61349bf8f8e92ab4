from collections import Counter

import pytest

pytest.importorskip("cassandra", reason="the simulation runs the code of the cluster extra")

import rescind
from rescind_streams.cluster import pages
from rescind_streams.cluster.snapshot import Snapshot
from rescind_streams.cluster.views import Views
from tests.verification.simulation.world import World

SEEDS = range(5)


def test_gateways_and_processors_over_a_faulty_log_pass_the_audit():
    faults = Counter()
    for seed in SEEDS:
        try:
            world = World(seed).run(100)
            world.judge()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        faults += world.faults
    assert faults.keys() >= {"append lost", "append delayed", "append repeated", "answer lost"}
    assert faults.keys() >= {"paged, views behind", "paged, views ahead", "views emptied"}
    assert faults.keys() >= {"process died", "write timed out", "lost races"}


def test_a_seed_always_plays_out_alike():
    one, other = (World(3).run(60) for _ in range(2))
    assert (one.faults, one.published) == (other.faults, other.published)


def reading_past_the_checkpoint(monkeypatch):
    def stream(snapshot, cql, kind, key, block, *bounds):
        place = (snapshot._space, pages.shard_of(kind, key, block), int(kind))
        return iter(snapshot._keys.database.stream(cql, *place, *bounds))

    monkeypatch.setattr(Snapshot, "_stream", stream)


def believing_emptied_views(monkeypatch):
    monkeypatch.setattr(Views, "is_current", lambda *_: True)


@pytest.mark.slow
@pytest.mark.parametrize("plant", [reading_past_the_checkpoint, believing_emptied_views])
def test_a_fault_in_paging_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises((AssertionError, rescind.Error)):
        for seed in range(30):
            World(seed).run(100).judge()
