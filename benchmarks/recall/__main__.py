"""python -m benchmarks.recall FOLDER: how often search finds the evidence, and what it costs."""

import argparse
import functools
import tempfile
import time
from pathlib import Path
from statistics import mean, median, stdev

import numpy

import rescind
from benchmarks.recall import locomo
from rescind_streams.embedding.embedder import Embedder

WIDTH = 384


def quality(files: list[Path], rerank_every: int) -> None:
    model = Embedder("default")
    vector = functools.cache(lambda text: model.vectors([text])[0])

    def embed(texts):
        return [vector(text) for text in texts]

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
    parser.add_argument("--only", choices=("quality", "speed"))
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.json"))
    if not files:
        parser.error(f"{options.folder} holds no .json file")
    if options.only != "speed":
        quality(files, options.rerank_every)
    if options.only != "quality":
        for size in (10_000, 100_000):
            speed(files, size)


if __name__ == "__main__":
    main()
