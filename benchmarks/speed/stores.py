"""Each store behind the same three calls. Every write is durable when it returns."""

import itertools
import os
import sqlite3
from pathlib import Path
from typing import Any

import numpy

import rescind
from benchmarks.speed.corpus import WIDTH, Corpus

TOP = 10


class Rescind:
    def __init__(self, folder: Path, corpus: Corpus) -> None:
        self.ledger = rescind.open(folder, embedder=corpus)
        self._agent = self.ledger.space("bench").agent("writer")

    def write(self, text: str) -> None:
        self._agent.remember(text)

    def write_many(self, texts: list[str]) -> None:
        self._agent.remember_many([{"text": text} for text in texts])

    def search(self, query: str) -> list[Any]:
        return self._agent.recall(query, limit=TOP)


class Bare:
    """One row a commit in SQLite, and a scan of a matrix: the floors."""

    def __init__(self, folder: Path, corpus: Corpus) -> None:
        self._corpus, self.size = corpus, len(corpus.texts)
        self._sql = sqlite3.connect(folder / "bare.db", isolation_level=None)
        self._sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (text, vector)"
        )

    def write(self, text: str) -> None:
        self._sql.execute("INSERT INTO t VALUES (?, ?)", (text, self._corpus([text]).tobytes()))

    def search(self, query: str) -> list[Any]:
        scores = self._corpus.vectors[: self.size] @ self._corpus([query])[0]
        return list(numpy.argpartition(-scores, TOP)[:TOP])


class LangGraph:
    def __init__(self, folder: Path, corpus: Corpus, *, wal: bool) -> None:
        from langgraph.store.base import PutOp
        from langgraph.store.sqlite import SqliteStore

        sql = sqlite3.connect(folder / f"{wal}.db", check_same_thread=False, isolation_level=None)
        if wal:
            sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        index = {"dims": WIDTH, "embed": corpus.as_lists, "text_fields": ["text"]}
        self._store = SqliteStore(sql, index=index)
        self._store.setup()
        self._put, self._keys = PutOp, map(str, itertools.count())

    def write(self, text: str) -> None:
        self._store.put(("bench",), next(self._keys), {"text": text})

    def write_many(self, texts: list[str]) -> None:
        self._store.batch([self._put(("bench",), next(self._keys), {"text": t}) for t in texts])

    def search(self, query: str) -> list[Any]:
        return list(self._store.search(("bench",), query=query, limit=TOP))


class Mem0:
    """With local Qdrant and no inference. Its model clients are made and never called."""

    def __init__(self, folder: Path, corpus: Corpus) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(folder / "mem0"))
        from mem0 import Memory

        unused = {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}
        qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": WIDTH}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": qdrant},
                "llm": {"provider": "openai", "config": unused},
                "embedder": {"provider": "openai", "config": unused},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.embedding_model.embed = lambda text, *_, **__: corpus.as_lists([text])[0]

    def write(self, text: str) -> None:
        self._memory.add(text, user_id="bench", infer=False)

    def write_many(self, texts: list[str]) -> None:
        for text in texts:
            self.write(text)

    def search(self, query: str) -> list[Any]:
        found = self._memory.search(query, top_k=TOP, filters={"user_id": "bench"}, threshold=0)
        return list(found["results"])

    def close(self) -> None:
        self._memory.vector_store.client.close()
