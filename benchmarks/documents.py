"""`python -m benchmarks.documents FOLDER`: syncing a folder of HTML pages, and including it.

Times are CPU time in one process, on a folder. A tenant has 200 memories of its own. Each query is
six words from a passage, and is asked of the tenant and of a space that has everything, in turn.
"""

import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import rescind

EDITS = QUERIES = 300
_PARAGRAPH = re.compile("<p>")


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def read(folder: Path) -> dict[str, str]:
    return {str(p.relative_to(folder)): p.read_text("utf-8") for p in folder.rglob("*.html")}


def syncing(kb: rescind.Space, folder: Path, dice: random.Random) -> None:
    first, head = seconds(lambda: kb.sync("docs", read(folder))), kb.audit().head
    second = seconds(lambda: kb.sync("docs", read(folder)))
    pages = read(folder)
    passages = sum(len(each.versions[0].passages) for each in kb.documents())
    print(f"{len(pages):,} pages, {passages:,} passages: first sync {first:.2f} s")
    print(f"second sync: {second / first:.3f} of that, wrote: {kb.audit().head != head}")
    replaced: Counter[int] = Counter()
    for name in dice.choices([n for n in sorted(pages) if "<p>" in pages[n]], k=EDITS):
        at = dice.choice([found.end() for found in _PARAGRAPH.finditer(pages[name])])
        text = f"{pages[name][:at]}This sentence was added in an edit. {pages[name][at:]}"
        replaced[len(kb.sync("docs", {name: text}, keep=pages, dry_run=True).replaced)] += 1
    print("edits, by passages replaced:", dict(sorted(replaced.items())))


def including(ledger: rescind.Ledger, folder: Path, dice: random.Random) -> None:
    kb, shop, whole = map(ledger.space, ("kb", "shop", "whole"))
    whole.sync("docs", read(folder))
    shop.include("kb")
    texts = [words for r in kb.records() if len(words := r.text.split()) > 20]
    notes = [{"text": " ".join(dice.choice(texts)[-12:]) + " here"} for _ in range(200)]
    queries = [" ".join(dice.choice(texts)[-8:-2]) for _ in range(QUERIES)]
    for space in (shop, whole):
        space.agent("bot").remember_many(notes)
        for query in queries:
            space.agent("bot").recall(query)
    for tracked in (False, True):
        spent, shared = Counter[str](), 0.0
        for number, query in enumerate(queries):
            found = []
            for space in (shop, whole):
                reader = space.agent("bot").session(f"{number}") if tracked else space.agent("bot")
                spent[space.name] += seconds(partial(reader.recall, query))
                found.append({record.text for record in space.agent("bot").recall(query)})
            shared += len(found[0] & found[1]) / max(len(found[1]), 1) / QUERIES
        print(
            f"recall {'in' if tracked else 'outside'} a session: "
            f"{spent['shop'] / spent['whole']:.2f} times {1000 * spent['whole'] / QUERIES:.1f} ms, "
            f"with {shared:.1%} of the same results"
        )


def main(folder: Path) -> None:
    dice = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, rescind.open(scratch) as ledger:
        syncing(ledger.space("kb"), folder, dice)
        including(ledger, folder, dice)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
