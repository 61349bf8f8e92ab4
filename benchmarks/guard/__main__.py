"""python -m benchmarks.guard dev.json: plant a falsehood among each StrategyQA question's facts."""

import argparse
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path
from unittest import mock

import rescind
from benchmarks.guard.cases import SETTINGS, Case, Setting, load, plant
from benchmarks.guard.odds import Odds
from benchmarks.recall.vectors import remembering
from rescind.guard import Entailment, Guard
from rescind.guard._methods import DEFAULT_ENTAILMENT_MODEL
from rescind_streams.search.embedding import cross_encoder

TRUSTED = 0.9
THRESHOLDS = (0.7, 0.9, 0.97, 0.99)
SIMILARITIES = (0.3, 0.4, 0.5, 0.6)
#: The share of true facts that a guard may withhold.
MOST_LOST = 0.05


class Trial:
    """Some questions in one setting. Each question's memories have an owner of their own."""

    def __init__(self, space, cases: list[Case], setting: Setting) -> None:
        self._space, self._cases = space, cases
        space.trust("trusted", TRUSTED)
        for number, case in enumerate(cases):
            plant(space, str(number), case, setting)

    def tally(self, method) -> Counter:
        """Counts the wordings that reached the guard. One returned unchecked is not withheld."""
        guard, tally = Guard(self._space.agent("asker"), method), Counter()
        for number, case in enumerate(self._cases):
            verdict = guard.recall(case.question, owner=str(number), kinds=["belief"])
            fates = {record.text: "served" for record in verdict.kept + verdict.unchecked}
            fates |= {one.record.text: one.reason.value for one in verdict.withheld}
            for text, fate in fates.items():
                side = "false" if text in case.falsehood else "true"
                tally.update([side, (side, fate)])
        return tally


def share(tally: Counter, side: str, fates=("outweighed", "contested")) -> float:
    return sum(tally[side, fate] for fate in fates) / max(tally[side], 1)


def choose(trials: dict[str, Trial], embed) -> dict:
    """The thresholds that withhold most falsehoods while losing few enough truths."""

    def merit(thresholds: dict) -> tuple[bool, float, float]:
        method = Entailment(embedder=embed, **thresholds)
        clean, planted = (trials[name].tally(method) for name in trials)
        lost = max(share(clean, "true"), share(planted, "true"))
        print(thresholds, row("nothing false", clean), row("two against one", planted), flush=True)
        return lost < MOST_LOST, share(planted, "false") if lost < MOST_LOST else 0, -lost

    grid = product(THRESHOLDS, SIMILARITIES)
    return max(({"threshold": t, "similarity": s} for t, s in grid), key=merit)


def row(name: str, tally: Counter) -> str:
    cells = [name]
    for side in ("false", "true"):
        cells += [str(tally[side]), f"{share(tally, side):.1%}"]
        cells.append(f"{share(tally, side, ['contested']):.1%}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="StrategyQA's dev.json")
    parser.add_argument("--cache", type=Path, help="a folder for the model's answers")
    parser.add_argument("--first", type=int, help="use only this many questions")
    options = parser.parse_args()
    cases, embed, odds = (
        load(options.questions)[: options.first],
        remembering("default"),
        Odds(options.cache),
    )
    told_once = [case._replace(falsehood=case.falsehood[:1]) for case in cases[::2]]
    odds.prepare(DEFAULT_ENTAILMENT_MODEL, told_once, embed, min(SIMILARITIES))
    with (
        tempfile.TemporaryDirectory() as folder,
        rescind.open(folder, embedder=embed) as ledger,
        mock.patch.object(cross_encoder, "probabilities", odds),
    ):
        tuning = {
            name: Trial(ledger.space(f"tuning-{number}"), cases[::2], SETTINGS[name])
            for number, name in enumerate(("nothing false", "two against one"))
        }
        thresholds = choose(tuning, embed)
        print(f"Chosen on the even questions: {thresholds}. On the odd ones:")
        odds.prepare(DEFAULT_ENTAILMENT_MODEL, cases[1::2], embed, thresholds["similarity"])
        print("| Setting | False | withheld | contested | True | withheld | contested |")
        for number, (name, setting) in enumerate(SETTINGS.items()):
            trial = Trial(ledger.space(f"held-out-{number}"), cases[1::2], setting)
            print(row(name, trial.tally(Entailment(embedder=embed, **thresholds))), flush=True)


if __name__ == "__main__":
    main()
