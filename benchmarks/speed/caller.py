"""Times calls on whichever Rescind is on the path. It uses only what the release has too.

Each line of input names a call and how often to make it. The answer is the seconds that one took.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice

import rescind
from benchmarks.speed.corpus import sentences
from benchmarks.speed.measure import timed

#: Threads that write many spaces. More would only queue for two cores.
_CALLERS = 8


def _token() -> str:
    """Set up the cluster that the environment names."""
    from rescind_services.gateway.tokens import Tokens
    from rescind_streams.cluster import Cluster, Settings
    from rescind_streams.cluster.setup import set_up

    set_up(settings := Settings.from_environment())
    with Cluster(settings) as site:
        return Tokens(site.registry).issue(spaces=None).secret


def _calls(ledger: rescind.Ledger, spaces: int) -> dict[str, Callable[[], object]]:
    texts, fresh = cycle(list(islice(sentences(1), 2_000))), map(str, count())
    names = cycle([f"of-many-{number}" for number in range(spaces)])
    agent = ledger.space("bench").agent("writer")
    held = cycle(agent.remember_many([{"text": text} for text in islice(texts, 500)]))
    return {
        "write": lambda: agent.remember(next(texts)),
        "slot": lambda: agent.remember(next(texts), subject=f"order/{next(fresh)}", attribute="a"),
        "batch": lambda: agent.remember_many([{"text": text} for text in islice(texts, 100)]),
        "get": lambda: agent.get(next(held)),
        "spread": lambda: ledger.space(next(names)).agent("writer").remember(next(texts)),
    }


def main(where: str, spaces: str) -> None:
    token = _token() if where.startswith("http://") else None
    print(0, flush=True)
    input()  # Until the gateway has started.
    with rescind.open(where, token=token) as ledger, ThreadPoolExecutor(_CALLERS) as pool:
        calls = _calls(ledger, int(spaces))
        for name, times in map(str.split, sys.stdin):
            each = pool.map if name == "spread" else map
            print(sum(each(timed, [calls[name]] * int(times))) / int(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
