"""Includes over a faulty log, and in the canaries' state machine."""

from collections import Counter

import pytest

pytest.importorskip("cassandra", reason="the simulation runs the code of the cluster extra")

from rescind_streams.includes.following import Follower
from rescind_streams.rules import links
from tests.machine.runs import plan, play
from tests.verification.simulation.includes import IncludingWorld


def test_no_gateway_serves_what_the_source_has_taken_back():
    faults = Counter()
    for seed in range(3):
        world = IncludingWorld(seed).run(40)
        world.judge()
        faults += world.faults
    assert faults.keys() >= {"withdrawals checked", "process died", "answer lost"}


def test_the_simulation_catches_a_space_that_answers_before_it_has_followed(monkeypatch):
    monkeypatch.setattr(Follower, "check", lambda *_: None)
    with pytest.raises(AssertionError, match="was served"):
        for seed in range(10):
            IncludingWorld(seed).run(40).judge()


def test_the_machine_catches_a_repair_that_stops_at_the_source(monkeypatch):
    monkeypatch.setattr(links, "_follow_repairs", lambda *_: None)
    played = (play(plan(seed, only=["publish", "retract"])) for seed in range(10))
    assert next(outcome.fault for outcome in played if outcome.fault).kind.startswith("taken back")
