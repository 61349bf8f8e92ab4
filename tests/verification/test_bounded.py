"""The search of `make verify`, with bounds that take seconds."""

from dataclasses import replace

import pytest

from tests.verification.bounded import teams
from tests.verification.bounded.search import Search
from tests.verification.bounded.worlds import WORLDS


def smaller(world):
    larger = ("contest", "lineage", "dirty reads", "echoing", "grounding", "sparing in steps")
    records = 3 if world.name in larger else 2
    operations = 2 if world.name in ("undoing", "sparing") else world.operations
    transactions = min(world.transactions, 2)
    return replace(world, records=records, transactions=transactions, operations=operations)


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_no_interleaving_breaks_a_guarantee(world):
    search = Search().explore(smaller(world))
    assert len(search.states) > 50
    assert 0 < search.accepted <= search.bases
    assert bool(search.twins) == world.twin


@pytest.mark.parametrize("name", ["repairs", "lineage"])
def test_remembering_answers_changes_nothing(name):
    world = smaller(next(world for world in WORLDS if world.name == name))
    quick, plain = (Search(memoise=memoise).explore(world) for memoise in (True, False))
    assert (quick.states, quick.accepted) == (plain.states, plain.accepted)
    assert quick.calls < plain.calls


def test_no_history_of_three_agents_loses_a_fact_or_invents_a_ground():
    assert teams.explore(4) > 2000
