"""`python -m benchmarks.living [PART ...]` measures, and writes results/."""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import rescind
from benchmarks.living import (
    airline,
    assistant,
    company,
    desk,
    joined,
    meetings,
    notes,
    scale,
    teams,
)
from benchmarks.living.tally import tally
from tests.verification.in_memory import InMemory

ROOT = Path(__file__).resolve().parents[2]
DATA, RESULTS = ROOT.parent / "shared" / "data", Path(__file__).with_name("results")
#: The thresholds were chosen on conversations 26 and 30, which are therefore left out.
HELD_OUT = ("41", "42", "43")


def _total(tallies) -> dict:
    """By sort: how many were written, and the percentages that are served and count as used."""
    totals = defaultdict(Counter)
    for each in tallies:
        for stage, counts in each.items():
            totals[stage].update(counts)
    return {
        sort: {"written": count}
        | {name: round(100 * totals[name][sort] / count, 1) for name in ("served", "used")}
        for sort, count in totals["written"].items()
    }


def _each(trials, play) -> dict:
    """Each trial has a space of its own, in memory."""
    spaces = ((InMemory().space, trial) for trial in trials)
    return _total(tally(space, *play(space, *trial)) for space, trial in spaces)


def _locomo(folder: str, starts: tuple[int, ...], healing: dict | None = None, **models) -> dict:
    def trial(name: str, start: int) -> dict:
        with rescind.open(folder) as ledger:
            space = ledger.space(f"{name}-{start}")
            space.policy(heal="supported" if healing is None else "off")
            life = assistant.live(space, DATA / f"locomo/{name}.json", start)
        with rescind.open(folder, **models) as ledger:
            return tally(ledger.space(space.name), life.notes, assistant.written(life), healing)

    return _total(trial(name, start) for name in HELD_OUT for start in starts)


def locomo(folder: str) -> dict:
    return _locomo(folder, (1, 2, 3))


def embedder(folder: str) -> dict:
    return _locomo(folder, (1, 2, 3), {}, embedder="default")


def entailment(folder: str) -> dict:
    from rescind.guard import Entailment

    return _locomo(folder, (1,), {"judge": Entailment()})


def qmsum(folder: str, *, tuning: bool = False) -> dict:
    product, academic = (
        meetings.load(DATA / f"qmsum/{name}.jsonl", tuning=tuning)
        for name in ("product", "academic")
    )
    return {
        "another domain": _each(meetings.trials(product, academic), meetings.sit),
        "the same meeting": _each(meetings.trials(product[::2], None), meetings.sit),
    }


def sentences(folder: str, *, tuning: bool = False) -> dict:
    names = ("26",) if tuning else HELD_OUT
    english = [pair for name in names for pair in joined.english(DATA / f"locomo/{name}.json")]
    japanese = joined.japanese(DATA / "jsts/pairs.jsonl", tuning=tuning)
    return {
        name: _each(((pairs, place, gap) for place in range(len(pairs))), joined.converse)
        for name, pairs, gap in (("English", english, " "), ("Japanese", japanese, ""))
    }


def notes_put_in(folder: str, *, tuning: bool = False) -> dict:
    names = ("26", "30") if tuning else HELD_OUT
    return notes.measure([DATA / f"locomo/{name}.json" for name in names])


def companies(folder: str) -> dict:
    pairs = [pair for name in HELD_OUT for pair in joined.english(DATA / f"locomo/{name}.json")]
    trials = {
        "300, repeating": (300, company.repeating),
        "3,000, repeating": (3_000, company.repeating),
        "600, reworded": (600, company.reworded(pairs)),
        "600, stock phrases": (600, company.stock_phrases),
    }
    with rescind.open(folder) as ledger:
        spaces = (ledger.space(f"company-{place}") for place in range(len(trials)))
        return {
            name: company.measure(space, *company.live(space, *trial))
            for space, (name, trial) in zip(spaces, trials.items(), strict=True)
        }


def healing_cost(folder: str) -> list:
    with rescind.open(folder) as ledger:
        return [scale.healing_cost(ledger.space(f"s{n}"), n) for n in (10_000, 100_000)]


def _named(counts: Counter) -> dict:
    return {" ".join(map(str, names)): count for names, count in sorted(counts.items())}


def tau_bench(folder: str) -> dict:
    recorded, found = airline.runs(DATA / "tau-bench/airline.jsonl"), {}
    with rescind.open(folder) as ledger:
        for depth in (0, 2):
            airline.set_up(space := ledger.space(f"depth-{depth}"), recorded)
            played = (airline.play(space, run, depth=depth) for run in recorded)
            found[f"{depth} levels down"] = _named(sum(played, Counter()))
        played = (airline.play_by_default(ledger.space(), run) for run in recorded)
        return found | {"by default": _named(sum(played, Counter()))}


def team_logs(folder: str) -> dict:
    with rescind.open(folder) as ledger:
        logs = airline.runs(DATA / "who-and-when/logs.jsonl")
        counts = sum((teams.revoke_the_mistake(ledger.space(), log) for log in logs), Counter())
        usual, longer, deeper = (
            teams.gate_seconds(ledger.space(f"{turns}-{depth}"), turns=turns, depth=depth)
            for turns, depth in ((20, 1), (2_000, 1), (20, 4))
        )
    growth = {"100 times the turns": longer / usual, "4 times the depth": deeper / usual}
    return {"reached": _named(counts), "gate": {k: round(v, 2) for k, v in growth.items()}}


def wrong_week(folder: str) -> dict:
    from benchmarks.living.departments import week

    with rescind.open(folder) as ledger:
        plain, remembering = ledger.space("plain"), ledger.space("memory")
        return {"plain": week(plain, 300), "memory": week(remembering, 300, memory=True)}


def support_desk(folder: str) -> dict:
    with rescind.open(folder) as ledger:
        counts, costs = desk.desk(ledger.space("desk"), 5_000)
        chats = {
            f"long chat, {name}": desk.long_chat(ledger.space(name), 1_000, grounded=grounded)
            for name, grounded in (("plain", False), ("grounded", True))
        }
    return {
        "actions": _named(counts),
        "growth": {
            name: round(desk.growth(each), 2) for name, each in ({"desk": costs} | chats).items()
        },
    }


PARTS = {
    part.__name__: part
    for part in (
        *(companies, locomo, qmsum, sentences, notes_put_in, embedder, entailment),
        *(healing_cost, tau_bench, team_logs, wrong_week, support_desk),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    for name in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            result = json.dumps(PARTS[name](folder), indent=1)
        (RESULTS / f"{name}.json").write_text(result + "\n")
        print(name, result, flush=True)
