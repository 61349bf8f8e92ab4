"""python -m benchmarks.memorize URL MODEL: how often memory ends with exactly the current facts."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import rescind
from benchmarks.memorize.replies import Remembered
from benchmarks.memorize.sequences import Sequence, held_out, is_exact, tuning
from benchmarks.recall.vectors import remembering
from rescind.extraction import extract
from rescind.models import ChatEndpoint

PARTS = {"held_out": held_out, "tuning": tuning}
WAYS = {
    "memorize": lambda chat, model: chat.memorize(model),
    "extract": lambda chat, model: extract(chat, model, summarise=False),
}


def play(agent, owner: str, sequence: Sequence, way: str, model) -> list[str]:
    """All that the agent can recall at the end: with an embedder, any query finds everything."""
    for number, (question, reply) in enumerate(sequence.exchanges):
        chat = agent.session(f"{owner}/{number}", owner=owner)
        if question:
            chat.add({"role": "assistant", "content": question})
        chat.add({"role": "user", "content": reply})
        WAYS[way](chat, model)
    return [record.text for record in agent.recall("the user", owner=owner, limit=100)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="an OpenAI-compatible server, up to /chat/completions")
    parser.add_argument("model", help="the model's name on that server")
    parser.add_argument("--cache", type=Path, help="a folder for the model's replies")
    parser.add_argument("--first", type=int, help="run only this many sequences")
    parser.add_argument("--part", choices=PARTS, default="held_out")
    parser.add_argument("--only", choices=WAYS)
    parser.add_argument("--misses", action="store_true", help="print each sequence that went wrong")
    options = parser.parse_args()
    endpoint = ChatEndpoint(options.url, options.model, max_tokens=128, timeout=1800)
    model = Remembered(options.model, lambda: endpoint, options.cache)
    cases, embed = PARTS[options.part]()[: options.first], remembering("default")
    sizes = Counter(case.kind for case in cases)
    print(f"| | {' | '.join(f'{kind} ({size})' for kind, size in sizes.items())} | all |")
    with tempfile.TemporaryDirectory() as folder, rescind.open(folder, embedder=embed) as ledger:
        for way in [options.only] if options.only else WAYS:
            agent, right = ledger.space(way).agent("assistant"), Counter()
            for number, case in enumerate(cases):
                memories = play(agent, f"user-{number}", case, way, model)
                right[case.kind] += (exact := is_exact(case, memories))
                if options.misses and not exact:
                    print(number, case.kind, case.exchanges, memories, flush=True)
            cells = " | ".join(str(right[kind]) for kind in sizes)
            print(f"| {way} | {cells} | {right.total()} of {len(cases)} |", flush=True)


if __name__ == "__main__":
    main()
