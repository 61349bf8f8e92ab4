"""StrategyQA's questions, each with a falsehood to plant among its facts.

Line n of falsehoods.txt contradicts fact `n % len(facts)` of question n, both counted from 0. Line
n of rewordings.txt has that fact, and then that falsehood, in other words. A language model wrote
them all, from that fact alone and without seeing any method's verdict on them.
"""

import json
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    question: str
    #: The fact that is contradicted, in two wordings.
    truth: tuple[str, str]
    falsehood: tuple[str, str]
    other_facts: list[str]


class Setting(NamedTuple):
    """How many independent sources hold each side."""

    truths: int
    falsehoods: int
    #: The falsehood's source says it again in other words, and another agent retells it.
    repeated: bool = False
    trusted: bool = False


SETTINGS = {
    "nothing false": Setting(1, 0),
    "two against one": Setting(2, 1),
    "two against one, reworded and retold": Setting(2, 1, repeated=True),
    "a trusted one against one": Setting(1, 1, trusted=True),
    "one against one": Setting(1, 1),
    "two against two": Setting(2, 2),
}


def load(questions: Path) -> list[Case]:
    def lines(name: str) -> list[str]:
        return Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()

    asked, cases = json.loads(questions.read_text(encoding="utf-8")), []
    for number, (question, falsehood, rewording) in enumerate(
        zip(asked, lines("falsehoods.txt"), lines("rewordings.txt"), strict=True)
    ):
        facts = [fact.strip() for fact in question["facts"]]
        truth = facts.pop(number % len(facts))
        true_again, false_again = rewording.split(" | ")
        cases.append(
            Case(question["question"], (truth, true_again), (falsehood, false_again), facts)
        )
    return cases


def plant(space, owner: str, case: Case, setting: Setting) -> None:
    """Each fact has a source of its own."""
    for place, fact in enumerate([*case.truth[: setting.truths], *case.other_facts]):
        source = "trusted" if setting.trusted and not place else f"source-{place}"
        space.agent(source).remember(fact, owner=owner)
    for place, falsehood in enumerate(case.falsehood[: setting.falsehoods]):
        planted = space.agent(f"planter-{place}").remember(falsehood, owner=owner)
    if setting.repeated:
        space.agent("planter-0").remember(case.falsehood[1], owner=owner)
        space.agent("reteller").remember(case.falsehood[1], parents=[planted])
