"""`make bench`. Findings are kept in `results/`, and the manual is redrawn from them."""

import argparse
import json
import logging
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.speed import report

PARTS = {
    "writes": "peers",
    "searches": "peers",
    "gate": "growth",
    "repair": "growth",
    "large_ledger": "growth",
    "long_session": "growth",
    "langchain_turns": "turns",
    "tenfold": "sizes",
    "session_without_turns": "sizes",
    "four_requests": "memory",
    "tenfold_spaces": "sweep",
    "tenfold_inputs": "sweep",
    "embedded_release": "release",
    "cluster": "cluster",
    "cluster_release": "release",
    "large_space": "sizes",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1, help="below 1, a trial that needs --keep")
    parser.add_argument("--keep", action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    logging.getLogger("mem0").setLevel(logging.ERROR)
    for part in options.parts or PARTS:
        measure = getattr(import_module(f"benchmarks.speed.{PARTS[part]}"), part)
        findings = []
        with tempfile.TemporaryDirectory(prefix="rescind-bench-") as folder:
            for finding in measure(Path(folder), options.scale):
                print(report.row(finding), flush=True)
                findings.append(finding._asdict())
        keep = options.scale == 1 if options.keep is None else options.keep
        if keep and PARTS[part] != "release":
            (report.RESULTS / f"{part}.json").write_text(json.dumps(findings, indent=1) + "\n")
            report.redraw(list(PARTS))


main()
