"""From a seed to steps, from steps to an outcome, and from a fault to the steps that matter."""

import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tests.machine import (  # noqa: F401 (they register the verbs)
    include_verbs,
    operator_verbs,
    repair_verbs,
    team_verbs,
    tool_verbs,
)
from tests.machine.canaries import Fault, found_in
from tests.machine.cast import TRAITS, VERBS
from tests.machine.dice import Dice
from tests.machine.world import World

STEPS = 60
#: Without these there would be little for the others to work on.
_ALWAYS = "remember", "read", "open_session"


@dataclass(frozen=True)
class Plan:
    verbs: set[str]
    #: The number, verb and seed of each.
    steps: list[tuple[int, str, float]]


@dataclass(frozen=True)
class Outcome:
    fault: Fault | None
    trace: list[str]
    succeeded: Counter
    last_step: int

    def __str__(self):
        return "\n".join([*self.trace, f"FAULT {self.fault}"])


def plan(seed, steps=STEPS, without=(), only=None):
    """Each seed leaves out many verbs, so that the rest meet more often."""
    dice = Dice(seed)
    share = dice.choice([0.35, 0.6, 0.9])
    chosen = {name for name in (*VERBS, *TRAITS) if Dice(f"{seed} {name}").chance(share)}
    chosen = set(only or chosen).union(_ALWAYS).difference(without)
    verbs = sorted(chosen & VERBS.keys())
    drawn = dice.choices(verbs, [VERBS[name][1] for name in verbs], k=steps)
    return Plan(chosen, [(number, name, dice.random()) for number, name in enumerate(drawn)])


def play(plan):
    with tempfile.TemporaryDirectory() as folder:
        world, fault = World(Path(folder) / "ledger", plan.verbs), None
        try:
            for world.step, name, seed in plan.steps:
                world.take(name, seed)
            world.take("inspect", 0)
            world.sweep()
            operator_verbs.audit(world)
        except Fault as found:
            fault = found
        except Exception as error:  # noqa: BLE001 (whatever else escapes the SDK is a fault too)
            fault = Fault(f"{type(error).__name__} in `{world.doing[-1:]}`", traceback.format_exc())
        finally:
            world.close()
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            if found_in(file.read_bytes().decode("latin-1")) & world.canaries.keys():
                fault = fault or Fault("a file holds text in the clear", file.name)
    return Outcome(fault, world.trace, world.succeeded, world.step)


def shrink(plan, outcome):
    """Drop steps, in ever smaller runs, for as long as the same kind of fault is found."""
    plan = replace(plan, steps=[step for step in plan.steps if step[0] <= outcome.last_step])
    size = max(len(plan.steps) // 4, 1)
    while size:
        for start in reversed(range(0, len(plan.steps), size)):
            shorter = replace(plan, steps=plan.steps[:start] + plan.steps[start + size :])
            if (tried := play(shorter)).fault and tried.fault.kind == outcome.fault.kind:
                plan, outcome = shorter, tried
        size //= 2
    return outcome
