"""Evidence recall on QMSum (Zhong et al., 2021; MIT), with meetings stored as long records.

The query is a note that a person wrote, and its evidence is the records that hold the turns which
it sums up. The records are in no session, so no neighbour helps.
"""

import json
import re
import sqlite3
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path
from statistics import mean, stdev
from unittest import mock

import rescind
from rescind_streams.search import passages

DEPTH = 10
WORDS = 400
#: The ranking was chosen on the first 60 product meetings and the last 9 academic ones.
PARTS = {"product": slice(60, 100), "academic": slice(0, 9)}


def read(file: Path, meetings: slice) -> tuple[list[str], list[tuple[str, set[int]]]]:
    """The records, and each note with the places of its evidence among them."""
    texts, notes = [], []
    for meeting in map(json.loads, file.read_text(encoding="utf-8").splitlines()[meetings]):
        places = []
        for speaker, said in meeting["turns"]:
            if not places or len(texts[-1].split()) >= WORDS:
                texts.append("")
            texts[-1] += f"{speaker}: {said}\n"
            places.append(len(texts) - 1)
        for note in meeting["notes"]:
            if evidence := {at for a, b in note["spans"] for at in places[a : b + 1]}:
                notes.append((note["text"], evidence))
    return texts, notes


def with_fts5(texts, queries) -> list[set[int]]:
    best = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT ?"
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter unicode61')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))
        asked = (" OR ".join(f'"{word}"' for word in re.findall(r"\w+", q)) for q in queries)
        return [{row for (row,) in db.execute(best, (query, DEPTH))} for query in asked]


def with_rescind(texts, queries, *, embed=None, order="distinct", whole=False) -> list[set[int]]:
    uncut = mock.patch.object(passages, "_cut", lambda text: [text]) if whole else nullcontext()
    with uncut, tempfile.TemporaryDirectory() as at, rescind.open(at, embedder=embed) as ledger:
        agent = ledger.space().agent("reader")
        records = agent.remember_many({"text": text} for text in texts)
        place = {record.id: number for number, record in enumerate(records)}
        found = (agent.recall(query, limit=DEPTH, order=order) for query in queries)
        return [{place[record.id] for record in each} for each in found]


def compare(folder: Path, embed, parts=PARTS) -> None:
    print("| Meetings | Search | Notes | Before | With passages | Standard error of the gain |")
    for name, meetings in parts.items():
        texts, notes = read(folder / f"{name}.jsonl", meetings)
        queries = [query for query, _ in notes]
        for search, options in (
            ("keywords, against FTS5", {}),
            ("meaning, against whole records", {"embed": embed, "order": "cosine"}),
            ("both, against whole records", {"embed": embed}),
        ):
            if options:
                other = with_rescind(texts, queries, whole=True, **options)
            else:
                other = with_fts5(texts, queries)
            before, after = (
                [len(got & want) / len(want) for got, (_, want) in zip(each, notes, strict=True)]
                for each in (other, with_rescind(texts, queries, **options))
            )
            error = stdev(b - a for a, b in zip(before, after, strict=True)) / len(notes) ** 0.5
            figures = " | ".join(f"{one:.3f}" for one in (mean(before), mean(after), error))
            print(f"| {name} | {search} | {len(notes)} | {figures} |", flush=True)
