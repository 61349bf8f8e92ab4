"""Today's code against the last release, which is taken from git history. The two take turns."""

import io
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.speed import cluster
from benchmarks.speed.measure import Finding
from rescind_services.local import Process
from rescind_services.local.whole import service
from rescind_streams.cluster import Cluster, Settings
from rescind_streams.processors.rebuild import catch_up

COMMIT = "e09942e"
_PACKAGES = ("schema", "streams", "sdk", "services")
#: Each call's name in the table, and how many of it make a round on an embedded ledger.
_WARM = {
    "write": ("a warm write", 100),
    "slot": ("a warm write to a new slot", 100),
    "batch": ("a warm batch of 100", 8),
    "get": ("a warm get", 500),
}

#: Makes a call of `caller.py` so many times, and returns the seconds that one took.
Caller = Callable[[str, int], float]


def embedded_release(folder: Path, scale: float) -> Iterator[Finding]:
    with ExitStack() as stack:
        callers = [
            stack.enter_context(_caller(str(folder / f"ledger-{name}"), 0, env, folder))
            for name, env in _versions(folder).items()
        ]
        for name, (what, calls) in _WARM.items():
            ours, theirs = _in_turn(callers, name, 60, max(int(calls * scale), 2))
            yield Finding(what, ours * 1e6, "the release", theirs * 1e6, "µs", at_most=1.1)


def cluster_release(folder: Path, scale: float) -> Iterator[Finding]:
    with cluster.servers(folder) as servers:
        yield from cluster_release_on(servers, folder, scale)


def cluster_release_on(servers: dict[str, str], folder: Path, scale: float) -> Iterator[Finding]:
    """No processor runs until the last row."""
    spaces, gateways, callers = max(int(1_000 * scale), 3), [], []
    serve = ["serve", "--cluster", f"--max-spaces={2 * spaces}"]
    with ExitStack() as stack:
        for name, env in (versions := _versions(folder)).items():
            env |= cluster.variables(servers)
            env["RESCIND_NAMESPACE"] = f"{servers.get('RESCIND_NAMESPACE', 'bench')}_{name}"
            gateways.append(gateway := service(f"gateway-{name}", serve, folder, env))
            url = f"http://127.0.0.1:{gateway.port}"
            callers.append(stack.enter_context(_caller(url, spaces, env, folder, gateway)))
        for name in ("write", "get"):
            ours, theirs = _in_turn(callers, name, 60, max(int(20 * scale), 2))
            what = f"{_WARM[name][0]} through a gateway"
            yield Finding(what, ours * 1e3, "the release", theirs * 1e3, "ms", at_most=1.1)
        ours, theirs = _in_turn(list(map(_on_its_cpu, gateways, callers)), "spread", 5, spaces)
        what = f"writes over {spaces:,} spaces, for each second of a gateway's CPU"
        yield Finding(what, 1 / ours, "the release", 1 / theirs, "/s", at_least=0.9)
        following = _a_processor(versions["today"], folder, callers[0], spaces)
        what = "those writes, for each second of a processor's CPU"
        yield Finding(what, 1 / following, "a gateway's", 1 / ours, "/s")


def _a_processor(env: dict[str, str], folder: Path, call: Caller, spaces: int) -> float:
    """Its seconds of CPU for each write, while it follows them as they come."""
    with Cluster(Settings.from_environment(env)) as site:
        catch_up(site)
        generation = site.views.generation()
        assert generation

        def followed(name: str, times: int) -> float:
            took = call(name, times)
            for partition, end in site.topic.ends(range(site.partitions)).items():
                while site.views.progress(generation, partition) < end:
                    time.sleep(0.05)
            return took

        with cluster.running(service("processor", ["process"], folder, env)) as processor:
            followed("spread", spaces)
            return _on_its_cpu(processor, followed)("spread", spaces)


def _versions(folder: Path) -> dict[str, dict[str, str]]:
    """The environment of today's code, and of the release."""
    archive = subprocess.check_output(["git", "archive", COMMIT, *_PACKAGES], cwd=cluster.ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "release")
    found = {}
    for name, root in {"today": cluster.ROOT, "release": folder / "release"}.items():
        path = os.pathsep.join(map(str, [*(root / each for each in _PACKAGES), cluster.ROOT]))
        found[name] = cluster.environment({"PYTHONPATH": path})
    return found


@contextmanager
def _caller(
    where: str, spaces: int, env: dict[str, str], folder: Path, gateway: Process | None = None
) -> Iterator[Caller]:
    command = [sys.executable, "-m", "benchmarks.speed.caller", where, str(spaces)]
    with ExitStack() as stack:
        child = stack.enter_context(
            subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        orders, answers = child.stdin, child.stdout
        assert orders is not None
        assert answers is not None

        def call(name: str, times: int) -> float:
            orders.write(f"{name} {times}\n".encode())
            orders.flush()
            return float(answers.readline())

        float(answers.readline())  # It has set the cluster up.
        if gateway:
            stack.enter_context(cluster.running(gateway))
        orders.write(b"\n")
        yield call


def _in_turn(callers: list[Caller], name: str, rounds: int, calls: int) -> list[float]:
    """The round whose ratio is the median. The first fifth only warm them up."""
    took = [[call(name, calls) for call in callers] for _ in range(rounds)][rounds // 5 :]
    return sorted(took, key=lambda pair: pair[0] / pair[1])[len(took) // 2]


def _on_its_cpu(process: Process, call: Caller) -> Caller:
    """Counts a process's CPU in place of the time that passes. It needs Linux."""

    def used() -> float:
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def counted(name: str, times: int) -> float:
        before = used()
        call(name, times)
        return (used() - before) / times

    return counted
