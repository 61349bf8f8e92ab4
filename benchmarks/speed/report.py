"""The tables and the plot of `docs/benchmarks.md`."""

import json
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.speed.measure import Finding

RESULTS = Path(__file__).with_name("results")
DOCS = Path(__file__).resolve().parents[2] / "docs"
_TABLE_OF = {
    "cluster": "cluster",
    **dict.fromkeys(("tenfold", "session_without_turns", "large_space"), "sizes"),
    **dict.fromkeys(("tenfold_spaces", "tenfold_inputs", "four_requests"), "bounds"),
}
_HEADER = "| | Rescind | Against | | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|"


def row(finding: Finding) -> str:
    target = f"≥ {finding.at_least:g}" if finding.at_least else ""
    target = f"≤ {finding.at_most:g}" if finding.at_most else target
    unit = finding.unit if finding.unit == "/s" else f" {finding.unit}"
    cells = (
        finding.what,
        _figure(finding.ours) + unit,
        finding.against,
        _figure(finding.theirs) + unit,
        f"{finding.ratio:.2f}",
        target,
        {True: "met", False: "**missed**", None: ""}[finding.met],
    )
    return f"| {' | '.join(cells)} |"


def _figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def redraw(parts: list[str]) -> None:
    tables: dict[str, list[Finding]] = defaultdict(list)
    for part in parts:
        if (kept := RESULTS / f"{part}.json").exists():
            findings = [Finding(**fields) for fields in json.loads(kept.read_text())]
            tables[_TABLE_OF.get(part, "embedded")] += findings
    page = DOCS / "benchmarks.md"
    text = page.read_text(encoding="utf-8")
    for name, findings in tables.items():
        table = "\n".join([f"<!-- {name} -->", _HEADER, *map(row, findings), "<!-- end -->"])
        text = re.sub(rf"(?s)<!-- {name} -->.*?<!-- end -->", lambda _, t=table: t, text)
    page.write_text(text, encoding="utf-8")
    _plot([(name, f) for name, findings in tables.items() for f in findings if f.met is not None])


def _plot(findings: list[tuple[str, Finding]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.28 * len(findings) + 1), layout="constrained")
    axes = figure.subplots()
    labels = [f"{name}: {f.what} / {f.against}".replace("`", "") for name, f in findings]
    margins = [
        f.ratio / f.at_least if f.at_least else (f.at_most or 0) / f.ratio for _, f in findings
    ]
    colours = ["#2a7f62" if f.met else "#c0392b" for _, f in findings]
    axes.barh(range(len(labels)), [margin - 1 for margin in margins], left=1, color=colours)
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.set_xlabel("times better than the target")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "performance.png", dpi=110)
