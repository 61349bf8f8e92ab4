"""python -m benchmarks.recall FOLDER: how often search finds the evidence, and what it costs."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import mean, median, stdev
from unittest import mock

import numpy

import rescind
from benchmarks.recall import locomo
from benchmarks.recall.vectors import remembering
from rescind_streams.search import neighbours

WIDTH = 384


def quality(files: list[Path], embed, rerank_every: int) -> None:
    print("| Search | Questions | Recall@10 | Standard error | By conversation |")
    for name, models, in_sessions, every in (
        ("keywords, no sessions", {}, False, 1),
        ("keywords", {}, True, 1),
        ("hybrid, no sessions", {"embedder": embed}, False, 1),
        ("hybrid", {"embedder": embed}, True, 1),
        ("hybrid", {"embedder": embed}, True, rerank_every),
        ("hybrid, reranked", {"embedder": embed, "reranker": "default"}, True, rerank_every),
    ):
        scores = []
        with tempfile.TemporaryDirectory() as folder, rescind.open(folder, **models) as ledger:
            for number, file in enumerate(files):
                space = ledger.space(f"conversation-{number}")
                questions = locomo.remember(space, file, in_sessions=in_sessions)[::every]
                scores.append([locomo.evidence_recall(space, one) for one in questions])
        pooled = [score for each in scores for score in each]
        error = stdev(pooled) / len(pooled) ** 0.5
        each = ", ".join(f"{mean(each):.2f}" for each in scores)
        print(f"| {name} | {len(pooled)} | {mean(pooled):.3f} | {error:.3f} | {each} |", flush=True)


def held_out(files: list[Path], embed) -> None:
    """Choose the neighbours' lifts on all conversations but one, and score them on that one."""
    grid = [(near, far) for near in (0, 0.25, 0.5, 0.75) for far in (0, 0.25, 0.5) if far <= near]
    scores = {lifts: [] for lifts in grid}
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder, embedder=embed) as ledger:
        for number, file in enumerate(files):
            space = ledger.space(f"conversation-{number}")
            questions = locomo.remember(space, file)
            for lifts in grid:
                with mock.patch.object(neighbours, "LIFTS", lifts):
                    scores[lifts].append([locomo.evidence_recall(space, q) for q in questions])
    pooled, chosen = [], []
    for left_out in range(len(files)):
        rest = {k: sum(map(sum, each)) - sum(each[left_out]) for k, each in scores.items()}
        chosen.append(max(rest, key=rest.get))
        pooled += scores[chosen[-1]][left_out]
    print(f"Leaving one conversation out: {mean(pooled):.3f}, with the lifts {chosen}", flush=True)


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


def cpu_seconds(work, *arguments) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="LoCoMo's conversations, one JSON file each")
    parser.add_argument("--rerank-every", type=int, default=5, help="rerank every nth question")
    parser.add_argument("--only", choices=("quality", "held-out", "speed"))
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


if __name__ == "__main__":
    main()
