"""The checkers, each as a function that says what it found wrong with the code as it now is."""

from dataclasses import replace
from importlib import import_module

import rescind
from rescind_streams.engine.clock import wall_clock
from tests.contract.test_scenarios import play, stories
from tests.verification.bounded import teams
from tests.verification.bounded.oracle import Broken
from tests.verification.bounded.search import Search
from tests.verification.bounded.worlds import WORLDS
from tests.verification.in_memory import InMemory
from tests.verification.workload import Workload

#: A checker stops at its first finding, so these cost time only when a fault goes unseen.
_SEEDS = 30


def audit(check, *often):
    """The audit of a random workload that makes some moves `often`. Only the named check counts."""

    def judge():
        for seed in range(_SEEDS):
            ledger = InMemory()
            workload = Workload(ledger.space, seed, ledger.clock, often)
            for _ in range(100):
                try:
                    workload.step()
                except AssertionError:
                    break  # The workload saw it first. The audit has to see it as well.
            for violation in ledger.space.audit().violations:
                if violation.check == check:
                    return violation.message
        return None

    return judge


def search(name, guarantee, **bounds):
    def judge():
        world = next(world for world in WORLDS if world.name == name)
        try:
            Search().explore(replace(world, **bounds))
        except Broken as error:
            return str(error) if str(error).startswith(guarantee) else None
        return None

    return judge


def team():
    try:
        teams.explore(4)
    except Broken as error:
        return str(error)
    return None


def scenarios():
    """For the rules that say which of two safe outcomes is right."""
    for story in stories():
        ledger = InMemory(wall_clock)
        try:
            play(story.values[0], ledger.space)
        except (AssertionError, rescind.Error):
            return story.id
    return None


def simulation():
    world = import_module("tests.verification.simulation.world")
    for seed in range(_SEEDS):
        try:
            world.World(seed).run(100).judge()
        except (AssertionError, rescind.Corrupt) as error:
            return f"seed {seed}: {error}"
    return None
