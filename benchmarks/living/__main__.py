"""`python -m benchmarks.living [PART ...]` measures, and writes results/ and the plot."""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import rescind
from benchmarks.living import airline, assistant, desk, scale

ROOT = Path(__file__).resolve().parents[2]
DATA, RESULTS = ROOT.parent / "shared" / "data", Path(__file__).with_name("results")
#: The thresholds were chosen on conversations 26 and 30, which are therefore left out.
HELD_OUT = ("41", "42", "43")


def _locomo(
    folder: str, names: tuple[str, ...], starts: tuple[int, ...], healing: dict, **models
) -> dict:
    totals = defaultdict(Counter)
    for name in names:
        for start in starts:
            with rescind.open(folder) as ledger:
                life = assistant.live(
                    ledger.space(f"{name}-{start}"), DATA / f"locomo/{name}.json", start
                )
            with rescind.open(folder, **models) as ledger:
                stages = assistant.measure(ledger.space(f"{name}-{start}"), life, **healing)
            for stage, counts in stages.items():
                totals[stage].update(counts)
    return totals


def no_model(folder: str) -> dict:
    return _locomo(folder, HELD_OUT, (1, 2, 3), {})


def embedder(folder: str) -> dict:
    return _locomo(folder, HELD_OUT, (1, 2, 3), {}, embedder="default")


def entailment(folder: str) -> dict:
    from rescind.guard import Entailment

    return _locomo(folder, HELD_OUT, (1,), {"judge": Entailment()})


def healing_cost(folder: str) -> list:
    with rescind.open(folder) as ledger:
        return [scale.healing_cost(ledger.space(f"s{n}"), n) for n in (10_000, 100_000)]


def tau_bench(folder: str) -> dict:
    recorded, counts = airline.runs(DATA / "tau-bench/airline.jsonl"), Counter()
    with rescind.open(folder) as ledger:
        airline.set_up(ledger.space(), recorded)
        for run in recorded:
            counts += airline.play(ledger.space(), run)
    return {" ".join(names): count for names, count in sorted(counts.items())}


def support_desk(folder: str) -> dict:
    with rescind.open(folder) as ledger:
        counts, costs = desk.desk(ledger.space("desk"), 5_000)
        chats = {
            f"long chat, {name}": desk.long_chat(ledger.space(name), 1_000, grounded=grounded)
            for name, grounded in (("plain", False), ("grounded", True))
        }
    return {
        "actions": {" ".join(names): count for names, count in sorted(counts.items())},
        "growth": {
            name: round(desk.growth(each), 2) for name, each in ({"desk": costs} | chats).items()
        },
    }


def plot() -> None:
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    found = {
        part.__name__: json.loads(file.read_text())
        for part in (no_model, embedder, entailment)
        if (file := RESULTS / f"{part.__name__}.json").exists()
    }
    bars = {"revoked": (found["no_model"], "revoked")}
    bars |= {f"healed,\n{name.replace('_', ' ')}": (each, "healed") for name, each in found.items()}
    figure, axes = pyplot.subplots(figsize=(7, 3.2), layout="constrained")
    for offset, sort in enumerate(("innocent", "paraphrases", "repeats")):
        shares = [100 * r[stage].get(sort, 0) / r["written"][sort] for r, stage in bars.values()]
        places = [place + 0.27 * (offset - 1) for place in range(len(bars))]
        axes.bar_label(axes.bar(places, shares, 0.25, label=sort), fmt="%.3g")
    axes.set(
        xticks=range(len(bars)), xticklabels=bars, ylabel="% of memories served", ylim=(0, 110)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "living.png", dpi=130)


PARTS = {
    part.__name__: part
    for part in (no_model, embedder, entailment, healing_cost, tau_bench, support_desk)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    for name in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            result = json.dumps(PARTS[name](folder), indent=1)
        (RESULTS / f"{name}.json").write_text(result + "\n")
        print(name, result, flush=True)
    if (RESULTS / "no_model.json").exists():
        plot()
