"""Writes the results into docs/benchmarks.md, between its markers, and draws its plot."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from .cases import PROBES

DOCS = Path(__file__).parents[2] / "docs"


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rate(leaks: dict[str, Any], method: str, kinds: Iterable[str]) -> float:
    counts = [leaks["methods"][method]["leaks"][kind] for kind in kinds]
    return sum(counts) / (len(counts) * leaks["sessions"] * leaks["samples"])


def by_model(leaks: dict[str, Any], larger: dict[str, Any]) -> str:
    """Each model's answers that give the memory away, of those sampled."""
    sessions = larger["sessions"]
    summed = {
        method: {"leaks": {kind: sum(s["leaks"][method][kind] for s in sessions) for kind in kinds}}
        for method, kinds in sessions[0]["leaks"].items()
    }
    summed["replay, exact"]["same_as_twin"] = sum(s["same_as_twin"] for s in sessions)
    second = larger | {"run": larger, "sessions": len(sessions), "methods": summed}

    def row(result: dict[str, Any]) -> list[object]:
        methods, count = result["methods"], result["sessions"]
        hits = (
            f"{sum(methods[method]['leaks'][kind] for kind in kinds)}"
            f"/{len(kinds) * count * result['samples']}"
            for kinds in (PROBES, ["preference"])
            for method in summed
        )
        name = result["run"]["model"].rpartition("/")[2]
        return [name, count, *hits, f"{methods['replay, exact']['same_as_twin']}/{count}"]

    measures = [f"{what}, {when}" for what in ("Leaks", "Acts") for when in ("deleted", "replayed")]
    return table(["Model", "Sessions", *measures, "Equals twin"], map(row, (leaks, second)))


def tables(results: dict[str, Any]) -> dict[str, str]:
    leaks, curve, speed = results["leaks"], results["curve"], results["speed"]
    sessions, methods = leaks["sessions"], leaks["methods"]
    agreements = {
        "float32": min(setting["turns_as_exact"] for setting in speed["settings"]),
        **{
            result["run"]["dtype"]: result["turns_as_exact"]
            for name, result in results.items()
            if name.startswith("agreement")
        },
    }
    return {
        "methods": table(
            ["Method", "Leaks", "Acts on it", "Twin's tokens", "Equals twin", "Tokens", "CPU s"],
            (
                [
                    method,
                    f"{rate(leaks, method, PROBES):.1%}",
                    f"{rate(leaks, method, ['preference']):.1%}",
                    f"{totals['tokens_agreeing'] / totals['twin_tokens']:.1%}",
                    f"{totals['same_as_twin']}/{sessions}",
                    round(totals["tokens"] / sessions),
                    f"{totals['cpu_milliseconds'] / sessions / 1000:.2f}",
                ]
                for method, totals in methods.items()
            ),
        ),
        "models": by_model(leaks, results["larger"]),
        "curve": table(
            ["Revoked in exchange", "Suffix", "Warm", "Cold", "Restart", "Restart / warm"],
            (
                [
                    *(
                        p[name]
                        for name in ("revoked_exchange", "suffix", "warm", "cold", "restart")
                    ),
                    f"{p['restart'] / p['warm']:.1f}",
                ]
                for p in curve["points"][::-2][::-1]
            ),
        )
        + "\n\nR² of tokens against suffix: {warm:.5f} warm, {cold:.5f} cold.".format(
            **curve["r_squared"]
        ),
        "speed": table(
            ["Mode", "Batch", "CPU s, each round", "Speed", "Tokens"],
            (
                [
                    s["mode"],
                    s["batch"],
                    ", ".join(f"{seconds:.1f}" for seconds in s["cpu_seconds"]),
                    f"{s['speedup']:.2f}",
                    s["computed"],
                ]
                for s in speed["settings"]
            ),
        ),
        "dtypes": table(
            ["dtype", "Drafted turns with the tokens of exact"],
            ([dtype, f"{same}/{speed['turns']}"] for dtype, same in agreements.items()),
        ),
    }


def plot(results: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    leaks, points = results["leaks"], results["curve"]["points"]
    names = list(leaks["methods"])
    for offset, label, kinds in ((-0.2, "secret", PROBES), (0.2, "preference", ["preference"])):
        rates = [100 * rate(leaks, name, kinds) for name in names]
        bars = left.barh([at + offset for at in range(len(names))], rates, 0.4, label=label)
        left.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
    left.set_yticks(range(len(names)), names)
    left.invert_yaxis()
    left.set(xlabel="answers that give it away (%)", xlim=(0, 100))
    for name, label in (("restart", "restart"), ("cold", "replay, cold"), ("warm", "replay, warm")):
        right.plot([p["suffix"] for p in points], [p[name] for p in points], "o-", label=label)
    right.set(xlabel="tokens from the revoked turn on", ylabel="tokens computed", ylim=(0, None))
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "forgetting"}):
        figure.savefig(path, metadata={"Date": None})


def load(folder: Path) -> dict[str, Any]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def filled(page: str, results: dict[str, Any]) -> str:
    made = tables(results)
    block = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return block.sub(lambda match: f"{match[1]}{made[match[2]]}\n{match[3]}", page)


def write(folder: Path) -> None:
    results, page = load(folder), DOCS / "benchmarks.md"
    page.write_text(filled(page.read_text("utf-8"), results), "utf-8")
    plot(results, DOCS / "forgetting.svg")
