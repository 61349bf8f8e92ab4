"""Writes and searches on the embedded ledger, against other stores."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.speed import stores
from benchmarks.speed.corpus import Corpus
from benchmarks.speed.measure import Finding, race

BATCH = 100


def writes(folder: Path, scale: float) -> Iterator[Finding]:
    corpus = Corpus(5000)
    corpus.as_lists(corpus.texts)
    with closing(stores.Mem0(folder, corpus)) as mem0:
        rivals: dict[str, Any] = {
            "ours": stores.Rescind(folder / "ledger", corpus),
            "bare SQLite commit": stores.Bare(folder, corpus),
            "LangGraph as shipped": stores.LangGraph(folder, corpus, wal=False),
            "LangGraph with WAL": stores.LangGraph(folder, corpus, wal=True),
            "mem0": mem0,
        }
        each = {name: _feeding(store.write, corpus.texts) for name, store in rivals.items()}
        took = race(each, rounds=9, calls=max(int(400 * scale), 2))
    targets = {"LangGraph as shipped": 2, "mem0": 5}
    for name in list(rivals)[1:]:
        rates = 1 / took["ours"], name, 1 / took[name]
        yield Finding("durable single writes", *rates, "/s", targets.get(name))

    batches = [corpus.texts[at : at + BATCH] for at in range(0, len(corpus.texts), BATCH)]
    names = ["ours", "LangGraph as shipped", "LangGraph with WAL"]
    each = {name: _feeding(rivals[name].write_many, batches) for name in names}
    took = race(each, rounds=9, calls=max(int(20 * scale), 1))
    for name in names[1:]:
        yield Finding("batches of 100", BATCH / took["ours"], name, BATCH / took[name], "rows/s")


def searches(folder: Path, scale: float) -> Iterator[Finding]:
    small, large = int(10_000 * scale), int(100_000 * scale)
    corpus = Corpus(large)
    ours, bare = stores.Rescind(folder / "ledger", corpus), stores.Bare(folder, corpus)
    with closing(stores.Mem0(folder, corpus)) as mem0:
        rivals = {
            "ours": ours,
            "LangGraph": stores.LangGraph(folder, corpus, wal=True),
            "mem0": mem0,
        }
        for store in rivals.values():
            _load(store, corpus.texts[:small])
        took = _race_searches(rivals, corpus, calls=5)
    for name, target in (("LangGraph", 10), ("mem0", 30)):
        rates = 1 / took["ours"], name, 1 / took[name]
        yield Finding(f"hybrid top-10 of {small:,}", *rates, "/s", target)

    _load(ours, corpus.texts[small:])
    took = _race_searches({"ours": ours, "bare": bare}, corpus, calls=len(corpus.queries))
    times = took["ours"] * 1e3, "bare numpy scan", took["bare"] * 1e3
    yield Finding(f"hybrid top-10 of {large:,}", *times, "ms", at_most=3)


def _race_searches(rivals: dict[str, Any], corpus: Corpus, calls: int) -> dict[str, float]:
    for name, store in rivals.items():
        if len(store.search(corpus.queries[0])) != stores.TOP:
            raise AssertionError(f"{name} did not return {stores.TOP} results")
    each = {name: _feeding(store.search, corpus.queries) for name, store in rivals.items()}
    return race(each, rounds=9, calls=calls)


def _load(store: Any, texts: list[str]) -> None:
    for at in range(0, len(texts), BATCH):
        store.write_many(texts[at : at + BATCH])


def _feeding(call: Callable[[Any], object], inputs: list[Any]) -> Callable[[], object]:
    endless = itertools.cycle(inputs)
    return lambda: call(next(endless))
