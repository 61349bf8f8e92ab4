"""The methods that a checkpointer may lack. They move checkpoints whole, so they need no key."""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from rescind.langgraph._envelopes import COUNTERS
from rescind.langgraph._loading import Loader

#: Finds the checkpoints of a `DeltaChannel` from when its counters were sealed. Pruning needs them.
_HIDDEN = {COUNTERS: None}


class _Upkeep:
    _inner: BaseCheckpointSaver[Any]
    _loader: Loader

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._inner.copy_thread(source_thread_id, target_thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._inner.acopy_thread(source_thread_id, target_thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._inner.delete_for_runs(run_ids)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._inner.adelete_for_runs(run_ids)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for thread in thread_ids:
            for stored in _hiding(list(self._inner.list(_config(thread), filter=_HIDDEN))):
                self._inner.put(*_with_counters(self._loader, stored))
        self._inner.prune(thread_ids, strategy=strategy)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for thread in thread_ids:
            found = [each async for each in self._inner.alist(_config(thread), filter=_HIDDEN)]
            for stored in _hiding(found):
                await self._inner.aput(
                    *await asyncio.to_thread(_with_counters, self._loader, stored)
                )
        await self._inner.aprune(thread_ids, strategy=strategy)


@cache
def able_as(saver: type, inner: type) -> type:
    """A subclass of the saver with those of the methods that its inner checkpointer has."""
    base = vars(BaseCheckpointSaver)
    optional = {name: call for name, call in vars(_Upkeep).items() if not name.startswith("_")}
    own = {n: call for n, call in optional.items() if getattr(inner, n, base[n]) is not base[n]}
    return type(saver.__name__, (saver,), own) if own else saver


def _config(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": str(thread)}}


def _hiding(found: list[CheckpointTuple]) -> list[CheckpointTuple]:
    """Some checkpointers take a filter of None to ask for what lacks the name."""
    return [stored for stored in found if COUNTERS in stored.metadata]


def _with_counters(loader: Loader, stored: CheckpointTuple) -> tuple[Any, Any, Any, Any]:
    """The arguments of a `put` that stores a checkpoint again, with its counters in the clear."""
    opened = loader.open(stored)
    counters = opened.metadata.get(COUNTERS, {}) if opened else {}
    parent = stored.parent_config or {
        "configurable": stored.config["configurable"] | {"checkpoint_id": None}
    }
    return parent, stored.checkpoint, {**stored.metadata, COUNTERS: counters}, {}
