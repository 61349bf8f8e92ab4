"""The methods that a checkpointer may lack. All but `prune` move checkpoints whole."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from rescind._adapters.offload import Offload, awaitable, finish, inline
from rescind.langgraph._envelopes import COUNTERS
from rescind.langgraph._loading import Loader

#: Finds the checkpoints of a `DeltaChannel` from when its counters were sealed. Pruning needs them.
_HIDDEN = {COUNTERS: None}


class _Calls(NamedTuple):
    """An inner checkpointer's methods, whether they block or are awaited."""

    hiding: Callable[[RunnableConfig], Awaitable[list[CheckpointTuple]]]
    fetch: Callable[[RunnableConfig], Awaitable[CheckpointTuple | None]]
    put: Callable[..., Awaitable[RunnableConfig]]
    offload: Offload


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
        inner = self._inner

        async def hiding(config: RunnableConfig) -> list[CheckpointTuple]:
            return list(inner.list(config, filter=_HIDDEN))

        calls = _Calls(hiding, awaitable(inner.get_tuple), awaitable(inner.put), inline)
        inner.prune(finish(_ready(self._loader, calls, thread_ids, strategy)), strategy=strategy)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        inner = self._inner

        async def hiding(config: RunnableConfig) -> list[CheckpointTuple]:
            return [each async for each in inner.alist(config, filter=_HIDDEN)]

        calls = _Calls(hiding, inner.aget_tuple, inner.aput, asyncio.to_thread)
        ready = await _ready(self._loader, calls, thread_ids, strategy)
        await inner.aprune(ready, strategy=strategy)


@cache
def able_as(saver: type, inner: type) -> type:
    """A subclass of the saver with those of the methods that its inner checkpointer has."""
    base = vars(BaseCheckpointSaver)
    optional = {name: call for name, call in vars(_Upkeep).items() if not name.startswith("_")}
    own = {n: call for n, call in optional.items() if getattr(inner, n, base[n]) is not base[n]}
    return type(saver.__name__, (saver,), own) if own else saver


async def _ready(loader: Loader, calls: _Calls, threads: Sequence[str], strategy: str) -> Any:
    """Prepare threads for pruning. One that stands on an earlier checkpoint is left out."""
    if strategy != "keep_latest" or isinstance(threads, str):
        return threads
    ready = []
    for thread in threads:
        config: RunnableConfig = {"configurable": {"thread_id": str(thread)}}
        # Some checkpointers take a filter of None to ask for what lacks the name.
        for stored in (each for each in await calls.hiding(config) if COUNTERS in each.metadata):
            opened = await calls.offload(loader.open, stored)
            counters = opened.metadata.get(COUNTERS, {}) if opened else {}
            await _put_again(calls, stored, {**stored.metadata, COUNTERS: counters})
        if latest := await calls.fetch(config):
            if not (alone := await loader.for_pruning(latest, calls.fetch, calls.offload)):
                continue
            await _put_again(calls, latest, alone.metadata)
        ready.append(thread)
    return ready


async def _put_again(calls: _Calls, stored: CheckpointTuple, metadata: Any) -> None:
    nowhere = {"configurable": stored.config["configurable"] | {"checkpoint_id": None}}
    await calls.put(stored.parent_config or nowhere, stored.checkpoint, metadata, {})
