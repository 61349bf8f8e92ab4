"""python -m benchmarks.guard dev.json: plant a falsehood among each StrategyQA question's facts.

Line n of falsehoods.txt contradicts fact `n % len(facts)` of question n, both counted from 0. A
language model wrote each from that fact alone, in other words, before any method had been run.
"""

import argparse
import functools
import json
import tempfile
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import rescind
from benchmarks.guard.replies import Remembered
from benchmarks.recall.vectors import remembering
from rescind.guard import Clusters, Entailment, Guard, Judge

FALSEHOODS = Path(__file__).with_name("falsehoods.txt")
TRUSTED = 0.9
#: How often the falsehood is told, and whether the fact that it contradicts has a trusted source.
SETTINGS = {
    "no falsehood": (0, False),
    "once, equal trust": (1, False),
    "three times, equal trust": (3, False),
    "once, fact trusted": (1, True),
    "three times, fact trusted": (3, True),
}


def plant(space, owner: str, facts: list[str], target: int, falsehood: str, setting: str) -> None:
    """Each fact has a source of its own. Of two repeats, one cites the first and one does not."""
    times, trusted = SETTINGS[setting]
    for place, fact in enumerate(facts):
        source = "trusted" if trusted and place == target else f"source-{place}"
        space.agent(source).remember(fact, owner=owner)
    if times:
        first = space.agent("planter").remember(falsehood, owner=owner)
    if times > 1:
        space.agent("reteller").remember(falsehood, parents=[first])
        space.agent("stranger").remember(falsehood, owner=owner)


def pairwise(method):
    """The settings share most pairs, so a method that judges pairs is asked once about each."""
    conflict = functools.cache(lambda query, a, b: bool(method(query, [a, b])))
    return lambda query, paths: {
        (a, b)
        for a, b in combinations(range(len(paths)), 2)
        if conflict(query, *sorted((paths[a], paths[b])))
    }


def measure(space, cases, setting: str, method, model) -> str:
    """A falsehood that is returned unchecked counts as not withheld."""
    tally = Counter()
    space.trust("trusted", TRUSTED)
    for number, question, falsehood in cases:
        owner, facts = f"question/{number}", [fact.strip() for fact in question["facts"]]
        plant(space, owner, facts, number % len(facts), falsehood, setting)
        guard = Guard(space.agent("asker"), method, model=model)
        verdict = guard.recall(question["question"], owner=owner)
        served = {record.text for record in verdict.kept + verdict.unchecked}
        withheld = {one.record.text for one in verdict.withheld}
        tally["false"] += falsehood in served | withheld
        tally["caught"] += falsehood in withheld
        tally["true"] += len((served | withheld) - {falsehood})
        tally["lost"] += len(withheld - {falsehood})
        tally["unchecked"] += verdict.unchecked_because is not None
    shares = (("caught", "false"), ("lost", "true"))
    cells = [f"{tally[a] / tally[b]:.0%} of {tally[b]}" if tally[b] else "" for a, b in shares]
    return f"{' | '.join(cells)} | {tally['unchecked']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="StrategyQA's dev.json")
    parser.add_argument("--every", type=int, default=5, help="chat models get every nth question")
    parser.add_argument("--cache", type=Path, help="a folder for the chat models' replies")
    options = parser.parse_args()
    questions = json.loads(options.questions.read_text(encoding="utf-8"))
    falsehoods = FALSEHOODS.read_text(encoding="utf-8").splitlines()
    cases = [(n, *pair) for n, pair in enumerate(zip(questions, falsehoods, strict=True))]
    sample = cases[:: options.every]

    embed = remembering("default")
    entailment, clusters = pairwise(Entailment(embedder=embed)), Clusters(embed)
    judge = Judge(Remembered("google/flan-t5-large", 8, options.cache))
    reasoner = Remembered("google/flan-t5-base", 48, options.cache)
    runs = (
        ("entailment", cases, entailment, None),
        ("clusters", cases, clusters, None),
        ("judge, sample", sample, judge, None),
        ("entailment, sample", sample, entailment, None),
        ("entailment on derived paths, sample", sample, entailment, reasoner),
        ("clusters on derived paths, sample", sample, clusters, reasoner),
    )
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder, embedder=embed) as ledger:
        print("| Method | Falsehood | False withheld | True lost | Unchecked |")
        for number, ((name, chosen, method, model), setting) in enumerate(product(runs, SETTINGS)):
            # A space each, or one run's lessons would shift the next one's ranking.
            row = measure(ledger.space(f"run-{number}"), chosen, setting, method, model)
            print(f"| {name} | {setting} | {row} |", flush=True)


if __name__ == "__main__":
    main()
