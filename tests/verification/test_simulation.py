from collections import Counter

import pytest

pytest.importorskip("cassandra", reason="the simulation runs the code of the cluster extra")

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
