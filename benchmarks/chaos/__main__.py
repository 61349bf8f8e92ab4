"""`make chaos`."""

import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from math import inf
from pathlib import Path
from statistics import mean

import click
import msgspec

from benchmarks.chaos import faults, recovery
from benchmarks.chaos.checker import CHECKS, judge
from benchmarks.chaos.history import Fault, History
from benchmarks.chaos.rig import assembled
from benchmarks.chaos.run import run

#: What Kafka itself ships with. Local brokers otherwise give up on one another sooner.
_KAFKA_DEFAULTS = {"broker.session.timeout.ms": 9000, "broker.heartbeat.interval.ms": 2000}
_COMPLAINTS_SHOWN = 5


@click.command(context_settings={"show_default": True})
@click.option("--faults", "least_faults", default=51, help="At least this many.")
@click.option(
    "--operations", "least_operations", default=50_000, help="At least this many, answered."
)
@click.option("--minutes", default=inf, help="Begin no fault after this long, whatever is left.")
@click.option("--rate", default=150.0, help="The most operations a second.")
@click.option("--seed", default=1, help="Picks the faults and the calls, though not their timing.")
@click.option(
    "--only",
    type=(click.Choice(list(faults.AWAY_SECONDS)), click.Choice(faults.WAYS)),
    multiple=True,
    help="Take turns at this fault, and at any others so named.",
)
@click.option(
    "--cuts/--no-cuts", default=True, help="Cut the network too. That needs Linux and root."
)
@click.option("--short", is_flag=True, help="Only five faults, the last of them Cassandra's.")
@click.option("--cassandra-nodes", type=click.Choice(["1", "3"]), default="3")
@click.option("--kafka-defaults", is_flag=True, help="Keep Kafka's 9 s broker session.")
@click.option("--results", type=Path, help="Write the figures to this file.")
def main(
    least_faults: int,
    least_operations: int,
    minutes: float,
    rate: float,
    seed: int,
    only: tuple[tuple[str, str], ...],
    cuts: bool,
    short: bool,
    cassandra_nodes: str,
    kafka_defaults: bool,
    results: Path | None,
) -> None:
    """Run clients against a local cluster while its processes fail, and judge what they saw."""
    if not cuts and any(way == "cut" for _, way in only):
        raise click.UsageError("--no-cuts rules out a fault that --only names")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, history, loads = Path(tempfile.mkdtemp(prefix="rescind-chaos-")), History(), []
    print(f"Seed {seed}. Logs and the history go to {folder}", flush=True)

    def answered() -> int:
        return sum(op.outcome != "unknown" for op in history.operations)

    def plan() -> Iterator[tuple[str, str]]:
        for fault in cycle(only) if only else faults.schedule(seed):
            done = len(history.faults) >= least_faults and answered() >= least_operations
            if done or time.monotonic() - began > 60 * minutes:
                return
            if cuts or fault[1] != "cut":
                yield fault

    def progress(fault: Fault) -> None:
        loads.append(os.getloadavg()[0])
        print(
            f"{len(history.faults):3} {fault.target:9} {fault.way:7} writes stalled "
            f"{recovery.stall(history, fault):5.1f} s, whole after "
            f"{fault.healed - fault.start:5.1f} s, "
            f"{answered():7,} operations, load {loads[-1]:.1f}",
            flush=True,
        )

    began = time.monotonic()
    try:
        properties = _KAFKA_DEFAULTS if kafka_defaults else {}
        with assembled(folder, properties, cassandra_nodes=int(cassandra_nodes), cuts=cuts) as rig:
            chosen = [*faults.SHORT, ("cassandra", "kill")] if short else plan()
            run(rig, history, chosen, seed=seed, rate=rate, progress=progress)
    finally:
        (folder / "history.json").write_bytes(msgspec.json.encode(history))
    failed = judge(history)
    for check in CHECKS:
        print(f"{'FAILED' if check in failed else 'ok':6} {check}")
        for complaint in failed.get(check, [])[:_COMPLAINTS_SHOWN]:
            print(f"         {complaint}")
    figures = {
        "seed": seed,
        "kafka_defaults": kafka_defaults,
        "cassandra_nodes": int(cassandra_nodes),
        "cores": os.cpu_count(),
        "mean_load": round(mean(loads or [0]), 1),
        "minutes": round((time.monotonic() - began) / 60, 1),
        "faults": len(history.faults),
        "operations": dict(Counter(op.outcome for op in history.operations)),
        "episodes": dict(Counter(each.kind for each in history.episodes)),
        "records": len(history.facts),
        "actions_run": len(history.effects),
        "revocations_delivered": len({each.id for each in history.deliveries}),
        "deliveries": len(history.deliveries),
        "violations": {check: len(failed.get(check, [])) for check in CHECKS},
        "recovery_seconds": recovery.summary(history),
    }
    results = results or folder / "results.json"
    results.write_text(json.dumps(figures, indent=2) + "\n")
    print(f"Figures are in {results}")
    sys.exit(bool(failed))


main()
