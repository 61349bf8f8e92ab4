"""python -m benchmarks.recall FOLDER: how often search finds the evidence, and what it costs."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import mean, median, stdev
from unittest import mock

import numpy

import rescind
from benchmarks.recall import locomo, owners, qmsum
from benchmarks.recall.vectors import remembering
from rescind_streams.search import keywords, neighbours

WIDTH = 384


def quality(files: list[Path], embed, rerank_every: int) -> None:
    print("| Search | Questions | Recall@10 | Standard error | By conversation |")
    for name, models, written, every in (
        ("keywords, no sessions", {}, {"in_sessions": False}, 1),
        ("keywords, no dates", {}, {"dated": False}, 1),
        ("keywords", {}, {}, 1),
        ("hybrid, no sessions", {"embedder": embed}, {"in_sessions": False}, 1),
        ("hybrid, no dates", {"embedder": embed}, {"dated": False}, 1),
        ("hybrid", {"embedder": embed}, {}, 1),
        ("hybrid", {"embedder": embed}, {}, rerank_every),
        ("hybrid, reranked", {"embedder": embed, "reranker": "default"}, {}, rerank_every),
    ):
        scores = []
        with tempfile.TemporaryDirectory() as folder, rescind.open(folder, **models) as ledger:
            for number, file in enumerate(files):
                space = ledger.space(f"conversation-{number}")
                questions = locomo.remember(space, file, **written)[::every]
                scores.append([locomo.evidence_recall(space, one) for one in questions])
        pooled = [score for each in scores for score in each]
        error = stdev(pooled) / len(pooled) ** 0.5
        each = ", ".join(f"{mean(each):.2f}" for each in scores)
        print(f"| {name} | {len(pooled)} | {mean(pooled):.3f} | {error:.3f} | {each} |", flush=True)


def held_out(files: list[Path], embed) -> None:
    """Choose the weights on all conversations but one, and score them on that one."""
    grid = list(product(((0.25, 0.25), (0.5, 0.25), (0.5, 0.5)), (0, 1, 2, 3)))
    scores = {weights: [] for weights in grid}
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder, embedder=embed) as ledger:
        for number, file in enumerate(files):
            space = ledger.space(f"conversation-{number}")
            questions = locomo.remember(space, file)
            for lifts, date in grid:
                with (
                    mock.patch.object(neighbours, "LIFTS", lifts),
                    mock.patch.object(keywords, "DATE_WEIGHT", date),
                ):
                    scores[lifts, date].append(
                        [locomo.evidence_recall(space, q) for q in questions]
                    )
    pooled, chosen = [], []
    for left_out in range(len(files)):
        rest = {k: sum(map(sum, each)) - sum(each[left_out]) for k, each in scores.items()}
        chosen.append(max(rest, key=rest.get))
        pooled += scores[chosen[-1]][left_out]
    print(f"Leaving one conversation out: {mean(pooled):.3f}, with {chosen}", flush=True)


def speed(files: list[Path], size: int) -> None:
    """The conversations' turns, repeated, with random vectors. Runs alternate, timed in CPU."""
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
        questions = [qa["question"] for qa in locomo.remember(ledger.space(), files[0])]
        texts = [record.text for record in ledger.space().records()]
    chance = numpy.random.default_rng(0)
    matrix = chance.standard_normal((size, WIDTH), "f4")

    def embed(texts):
        return chance.standard_normal((len(texts), WIDTH), "f4")

    with tempfile.TemporaryDirectory() as folder, rescind.open(folder, embedder=embed) as ledger:
        agent = ledger.space().agent("reader")
        for start in range(0, size, 100):
            batch = [{"text": texts[at % len(texts)]} for at in range(start, start + 100)]
            agent.session(f"session-{start}").remember_many(batch)
        first = cpu_seconds(agent.recall, questions[0])
        runs = [
            (
                cpu_seconds(lambda: numpy.argpartition(matrix @ embed([0])[0], -locomo.DEPTH)),
                cpu_seconds(agent.recall, question),
            )
            for question in questions
        ]
    bare, ours = (median(times) * 1000 for times in zip(*runs, strict=True))
    print(
        f"{size:,} memories: bare scan {bare:.1f} ms, recall {ours:.1f} ms "
        f"({ours / bare:.1f} times); the first search builds the index in {first:.1f} s"
    )


def first_searches(files: list[Path], size: int) -> None:
    """By keyword, each in a ledger that was just opened. An owner has 200 of the memories."""
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
        question = locomo.remember(ledger.space(), files[0])[0]["question"]
        texts = [record.text for record in ledger.space().records()]
        agent = ledger.space("many").agent("reader")
        for start in range(0, size, 1000):
            agent.remember_many(
                {"text": f"{texts[at % len(texts)]} ({at})", "owner": str(at % (size // 200))}
                for at in range(start, start + 1000)
            )

        def search(owner: str | None) -> None:
            with rescind.open(folder) as again:
                assert again.space("many").search(question, owner=owner)

        for whose, owner in (("one owner's", "0"), ("everyone's", None)):
            built, stored = cpu_seconds(search, owner), cpu_seconds(search, owner)
            print(f"{size:,} memories, {whose}: {built:.3f} s to build, {stored:.3f} s once stored")


def cpu_seconds(work, *arguments) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="LoCoMo's conversations, one JSON file each")
    parser.add_argument("--qmsum", type=Path, help="QMSum's meetings; by default, beside FOLDER")
    parser.add_argument("--rerank-every", type=int, default=5, help="rerank every nth question")
    parser.add_argument(
        "--only", choices=("quality", "held-out", "speed", "first", "long", "owners")
    )
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.json"))
    if not files:
        parser.error(f"{options.folder} holds no .json file")
    embed = remembering("default")
    if options.only in (None, "quality"):
        quality(files, embed, options.rerank_every)
    if options.only in (None, "held-out"):
        held_out(files, embed)
    if options.only in (None, "speed"):
        for size in (10_000, 100_000):
            speed(files, size)
    if options.only in (None, "first"):
        for size in (10_000, 100_000):
            first_searches(files, size)
    if options.only in (None, "long"):
        qmsum.compare(options.qmsum or options.folder.with_name("qmsum"), embed)
    if options.only in (None, "owners"):
        owners.compare(files)


if __name__ == "__main__":
    main()
