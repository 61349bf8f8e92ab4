"""A gateway's peak memory under four of the heaviest requests of each kind, sent together.

Each goes to a space of its own, and is sent again until it is admitted. It needs Linux.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

import rescind
from benchmarks.speed import cluster
from benchmarks.speed.measure import Finding
from rescind_schema.limits import MIB
from rescind_schema.values import REQUEST_VALUES
from rescind_services.local.whole import service

_LIMIT_MIB = 600


def _long_turn(space: rescind.Space, url: str) -> None:
    """The emoji makes Python keep four bytes for every character."""
    text = "\U0001f600" + "word " * (27 * MIB // 5)
    space.agent("a").session("chat").add({"role": "user", "content": text})


def _many_values(space: rescind.Space, url: str) -> None:
    space.agent("a").remember("x", value=[{}] * (REQUEST_VALUES - 100))


def _refused_body(space: rescind.Space, url: str) -> None:
    body = b'{"agent":"a","memories":[{"text":"x","value":[' + b"[]," * 10_000_000 + b"[]]}]}"
    headers = {"Content-Type": "application/json"}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
        while http.post(f"/v1/spaces/{space.name}/remember", content=body).status_code != 413:
            pass


def _large_records(space: rescind.Space, url: str) -> None:
    sum(1 for _ in space.records())
    with suppress(rescind.Invalid):  # The reply cannot fit.
        space.recall("manual", limit=1000)


def four_requests(folder: Path, scale: float) -> Iterator[Finding]:
    kinds: dict[str, Callable[[rescind.Space, str], None]] = {
        "four turns of 27 MiB": _long_turn,
        "four writes of a million values": _many_values,
        "four refused bodies of 30 MB": _refused_body,
        "four listings and recalls of 150 MB": _large_records,
    }
    names = list("abcd")
    with rescind.open(folder / "_large_records") as ledger:
        for name in names * max(int(30 * scale), 1):
            ledger.space(name).agent("a").remember_many(
                [{"text": "manual", "value": "x" * 10**6}] * 5
            )
    for load, send in kinds.items():
        serve = ["serve", f"--ledger={folder / send.__name__}"]
        with cluster.running(service("gateway", serve, folder, cluster.environment({}))) as gateway:
            url = f"http://127.0.0.1:{gateway.port}"
            with rescind.open(url, timeout=300) as ledger, ThreadPoolExecutor(4) as pool:
                list(pool.map(send, map(ledger.space, names), [url] * 4))
            yield from cluster.peak_memory(gateway, load, _LIMIT_MIB)
